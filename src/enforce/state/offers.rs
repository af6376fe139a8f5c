//! Which policy entries the owner has been offered for each project, so that none is offered twice.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::Mode;
use sha2::{Digest, Sha256};

use crate::os::real;

/// It has an empty file for each offer, named by a digest. The number is the format's version.
const DIRECTORY: &str = "offered.1";

pub struct Offers(OwnedFd);

impl Offers {
    pub fn open(state_dir: &Path) -> io::Result<Self> {
        real::create_dir_all(&state_dir.join(DIRECTORY), Mode::RWXU).map(Self)
    }

    pub fn has(&self, project: &Path, offer: &str) -> bool {
        self.path(project, offer).exists()
    }

    pub fn add(&self, project: &Path, offer: &str) -> io::Result<()> {
        File::create(self.path(project, offer)).map(drop)
    }

    fn path(&self, project: &Path, offer: &str) -> PathBuf {
        let digest = Sha256::digest([project.as_os_str().as_bytes(), offer.as_bytes()].join(&0));
        real::proc_path(&self.0).join(hex::encode(digest))
    }
}
