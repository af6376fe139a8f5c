//! The objects in a repository's files, and in those of the repositories that it borrows from.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow, bail, ensure};
use gix_hash::{ObjectId, oid};
use gix_object::Kind;
use gix_pack::data::decode::{entry, header};
use gix_pack::data::entry::Header;

use super::disk::Dir;
use super::listing::Listing;
use crate::os::real;
use crate::os::text::printable;

/// The most memory for one commit or tree, with the deltas that it is built from.
const MAX_OBJECT: usize = 256 << 20;
/// Linux's history has about 11 million.
const MAX_OBJECTS: u64 = 30_000_000;
const DELTA_CACHE: usize = 96 << 20;
/// The file through which a repository holds what it borrows.
const ALTERNATES: &str = "objects/info/alternates";

/// A file that was listed has gone, as happens during `git gc`.
#[derive(Debug, thiserror::Error)]
#[error("its files keep changing")]
pub(super) struct Vanished;

pub(super) struct Database {
    pub hash: gix_hash::Kind,
    packs: Vec<Pack>,
    /// Each object's store, as an index into `stores`, and its file.
    loose: foldhash::HashMap<ObjectId, (usize, FileName)>,
    stores: Vec<(gix_odb::loose::Store, Dir)>,
    inflate: gix_zlib::Inflate,
    cache: gix_pack::cache::lru::MemoryCappedHashmap,
}

struct Pack {
    name: FileName,
    index: gix_pack::index::File,
    data: gix_pack::data::File,
}

/// A path in the repository's own git directory, or an absolute one in a lender's.
type FileName = String;

/// The name of each file in `listings`, of which the first is the repository's own.
pub(super) fn file_names(listings: &[Listing]) -> BTreeSet<FileName> {
    let of = |(at, listing): (usize, &Listing)| -> Vec<_> {
        listing.files.keys().map(|name| file_name(at, listing, name)).collect()
    };
    listings.iter().enumerate().flat_map(of).collect()
}

fn file_name(at: usize, listing: &Listing, name: &str) -> FileName {
    if at == 0 { name.to_owned() } else { printable(listing.git_dir.join(name)) }
}

impl Database {
    pub fn open(listings: &[Listing], hash: gix_hash::Kind) -> Result<Self> {
        let mut this = Self {
            hash,
            packs: Vec::new(),
            loose: foldhash::HashMap::default(),
            stores: Vec::new(),
            inflate: gix_zlib::Inflate::default(),
            cache: gix_pack::cache::lru::MemoryCappedHashmap::new(DELTA_CACHE),
        };
        for (at, listing) in listings.iter().enumerate() {
            let objects = listing.dir.child("objects")?;
            let options = gix_odb::loose::Options {
                alloc_limit_bytes: Some(MAX_OBJECT),
                ..Default::default()
            };
            this.stores
                .push((gix_odb::loose::Store::at_opts(objects.path(), hash, options), objects));
            for name in listing.files.keys() {
                let file = file_name(at, listing, name);
                let digits = name.strip_prefix("objects/").map(|rest| rest.replace('/', ""));
                if let Some(stem) = name.strip_suffix(".pack") {
                    let pack = this.open_pack(&listing.dir, stem, file);
                    this.packs
                        .push(pack.with_context(|| format!("{} is damaged", printable(name)))?);
                } else if let Some(id) =
                    digits.and_then(|digits| ObjectId::from_hex(digits.as_bytes()).ok())
                {
                    ensure!(id.kind() == hash, "{name} is not a {hash} object");
                    this.loose.entry(id).or_insert((at, file));
                }
            }
        }
        this.packs.sort_by_key(|pack| std::cmp::Reverse(pack.index.num_objects()));
        ensure!(this.len() <= MAX_OBJECTS, "it has over {MAX_OBJECTS} objects");
        Ok(this)
    }

    fn open_pack(&self, dir: &Dir, stem: &str, name: FileName) -> Result<Pack> {
        let open = |extension| match dir.file(format!("{stem}.{extension}")) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Err(anyhow!(Vanished)),
            file => Ok(file?),
        };
        let (index, data) = (open("idx")?, open("pack")?);
        let index = gix_pack::index::File::at(real::proc_path(&index), self.hash).map_err(plain)?;
        let data = gix_pack::data::File::at(real::proc_path(&data), self.hash).map_err(plain)?;
        ensure!(index.num_objects() == data.num_objects(), "its index is another pack's");
        let mut data = data.with_alloc_limit_bytes(Some(MAX_OBJECT));
        // The delta cache tells packs apart by this.
        data.id = self.packs.len().try_into()?;
        Ok(Pack { name, index, data })
    }

    pub fn len(&self) -> u64 {
        self.loose.len() as u64
            + self.packs.iter().map(|pack| u64::from(pack.index.num_objects())).sum::<u64>()
    }

    /// Visits every object in the files that `wanted` accepts: those of a pack in the order in which
    /// they lie, which suits the delta cache.
    pub fn each(
        &mut self,
        wanted: impl Fn(&str) -> bool,
        mut visit: impl FnMut(ObjectId, Kind),
    ) -> Result<()> {
        for pack in self.packs.iter().filter(|pack| wanted(&pack.name)) {
            pack.each(&mut self.inflate, &mut visit).with_context(|| damaged(&pack.name))?;
        }
        for (id, (_, name)) in self.loose.iter().filter(|(_, (_, name))| wanted(name)) {
            visit(*id, self.loose_header(id).with_context(|| damaged(name))?.0);
        }
        Ok(())
    }

    /// `None` if the object is not there, as in a shallow or partial clone.
    pub fn size(&mut self, id: &oid) -> Result<Option<u64>> {
        if let Some((pack, offset)) = find_packed(&self.packs, id) {
            let header =
                pack.header(offset, &mut self.inflate).with_context(|| damaged(&pack.name))?;
            return Ok(Some(header.object_size));
        }
        let Some((_, name)) = self.loose.get(id) else { return Ok(None) };
        Ok(Some(self.loose_header(id).with_context(|| damaged(name))?.1))
    }

    /// `None` if no object of this kind is there.
    pub fn read(&mut self, id: &oid, kind: Kind) -> Result<Option<Vec<u8>>> {
        let mut bytes = Vec::new();
        let found = if let Some((pack, offset)) = find_packed(&self.packs, id) {
            let base =
                |id: &oid, _: &mut Vec<u8>| Ok(pack.entry_of(id).map(entry::ResolvedBase::InPack));
            let decoded = pack.data.entry(offset).and_then(|entry| {
                pack.data.decode_entry(entry, &mut bytes, &mut self.inflate, &base, &mut self.cache)
            });
            decoded.map_err(plain).with_context(|| damaged(&pack.name))?.kind
        } else if let Some((store, name)) = self.loose_store(id) {
            store
                .try_find(id, &mut bytes)
                .map_err(plain)
                .with_context(|| damaged(name))?
                .ok_or(Vanished)?
                .kind
        } else {
            return Ok(None);
        };
        Ok((found == kind).then_some(bytes))
    }

    /// The repository's own files through which the object can be read.
    pub fn files_with(&self, id: &oid) -> impl Iterator<Item = &str> {
        let packs = self.packs.iter().filter(move |pack| pack.index.lookup(id).is_some());
        let names = packs.map(|pack| &pack.name).chain(self.loose.get(id).map(|(_, name)| name));
        names.map(|name| if name.starts_with('/') { ALTERNATES } else { name })
    }

    fn loose_store(&self, id: &oid) -> Option<(&gix_odb::loose::Store, &str)> {
        let (at, name) = self.loose.get(id)?;
        Some((&self.stores.get(*at)?.0, name))
    }

    fn loose_header(&self, id: &oid) -> Result<(Kind, u64)> {
        let (store, _) = self.loose_store(id).ok_or(Vanished)?;
        let (size, kind) = store.try_header(id).map_err(plain)?.ok_or(Vanished)?;
        Ok((kind, size))
    }
}

impl Pack {
    fn each(
        &self,
        inflate: &mut gix_zlib::Inflate,
        visit: &mut impl FnMut(ObjectId, Kind),
    ) -> Result<()> {
        let mut offsets: Vec<_> = (0..self.index.num_objects())
            .map(|at| (self.index.pack_offset_at_index(at), at))
            .collect();
        offsets.sort_unstable();
        ensure!(offsets.is_sorted_by(|a, b| a.0 < b.0), "its index lists an object twice");
        let mut kinds: Vec<Kind> = Vec::with_capacity(offsets.len());
        for &(offset, at) in &offsets {
            let entry = self.data.entry(offset).map_err(plain)?;
            let kind = match (entry.header.as_kind(), entry.header) {
                (Some(kind), _) => kind,
                (None, Header::OfsDelta { base_distance }) => {
                    let base = entry.checked_base_pack_offset(base_distance);
                    let base = base
                        .and_then(|base| offsets.binary_search_by_key(&base, |entry| entry.0).ok());
                    let Some(&kind) = base.and_then(|base| kinds.get(base)) else {
                        bail!("a delta has no base")
                    };
                    kind
                }
                (None, _) => self.header(offset, inflate)?.kind,
            };
            kinds.push(kind);
            visit(self.index.oid_at_index(at).to_owned(), kind);
        }
        Ok(())
    }

    fn header(&self, offset: u64, inflate: &mut gix_zlib::Inflate) -> Result<header::Outcome> {
        let base = |id: &oid| Ok(self.entry_of(id).map(header::ResolvedBase::InPack));
        self.data
            .entry(offset)
            .and_then(|entry| self.data.decode_header(entry, inflate, &base))
            .map_err(plain)
    }

    fn entry_of(&self, id: &oid) -> Option<gix_pack::data::Entry> {
        self.data.entry(self.index.pack_offset_at_index(self.index.lookup(id)?)).ok()
    }
}

fn find_packed<'p>(packs: &'p [Pack], id: &oid) -> Option<(&'p Pack, u64)> {
    packs
        .iter()
        .find_map(|pack| Some((pack, pack.index.pack_offset_at_index(pack.index.lookup(id)?))))
}

fn damaged(name: &str) -> String {
    format!("{} is damaged or too large", printable(name))
}

/// One of gitoxide's errors, as its message alone.
pub(super) fn plain(error: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("{error}")
}
