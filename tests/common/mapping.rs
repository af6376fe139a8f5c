//! A shared mapping whose faults are errors: the kernel does each copy, so a page that cannot be
//! had gives `EFAULT` where a direct access would kill the test with `SIGBUS`.

use std::fs::File;
use std::io::{self, Read, Write};

use memmap2::{MmapMut, MmapOptions};

#[derive(Debug)]
pub struct Mapping(MmapMut);

impl Mapping {
    /// Maps the first `length` bytes of a file that is open for reading and writing.
    pub fn new(file: &File, length: usize) -> io::Result<Self> {
        // SAFETY: the bytes are only ever handed to system calls, so they may change at any time.
        unsafe { MmapOptions::new().len(length).map_mut(file) }.map(Self)
    }

    pub fn store(&mut self, offset: usize, bytes: &[u8]) -> io::Result<()> {
        let (mut reader, mut writer) = io::pipe()?;
        writer.write_all(bytes)?;
        reader.read_exact(&mut self.0[offset..offset + bytes.len()])
    }

    pub fn load(&self, offset: usize, length: usize) -> io::Result<Vec<u8>> {
        let (mut reader, mut writer) = io::pipe()?;
        writer.write_all(&self.0[offset..offset + length])?;
        let mut bytes = vec![0; length];
        reader.read_exact(&mut bytes).map(|()| bytes)
    }

    pub fn sync(&self) -> io::Result<()> {
        self.0.flush()
    }
}
