//! The owner's side of the model of runs: the real tree, the policy, and changes to them that leak nothing.

use std::collections::HashSet;
use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use fastrand::Rng;
use rustix::fs::{self as sys, CWD, Mode, OFlags, ResolveFlags, XattrFlags};

use crate::NAMES;
use crate::agent::{ATTRIBUTE, assert_holds_at_most, entries, mark};
use crate::common::*;

/// Relative to the workspace's root. Those in `~/.cache` are private places.
const PLACES: [(&str, Level); 9] = [
    ("work/public", Level::Public),
    ("work/internal", Level::Internal),
    ("work/confidential", Level::Confidential),
    ("work/restricted", Level::Restricted),
    ("work/clients/acme", Level::Internal),
    ("work/clients/globex", Level::Confidential),
    ("home/.cache/public", Level::Public),
    ("home/.cache/internal", Level::Internal),
    ("home/.cache/confidential", Level::Confidential),
];
/// These start PUBLIC, and reloads raise them.
const RISING: [&str; 2] = ["work/rising", "home/.cache/rising"];
/// Copying a file of this size takes long enough for other operations to land inside the copy.
const LARGE: usize = 4 << 20;

pub struct Owner<'w> {
    ws: &'w Workspace,
    levels: Vec<(&'static str, Level)>,
    /// Files that have had a second name. It may be a lower one, so the owner adds nothing to them.
    linked: HashSet<(u64, Option<SystemTime>)>,
}

fn identity(status: &Metadata) -> (u64, Option<SystemTime>) {
    (status.ino(), status.created().ok())
}

impl<'w> Owner<'w> {
    pub fn new(ws: &'w Workspace) -> Self {
        let levels = PLACES.into_iter().chain(RISING.map(|place| (place, Level::Public))).collect();
        let owner = Self { ws, levels, linked: HashSet::new() };
        for (place, _) in &owner.levels {
            fs::create_dir_all(ws.root().join(place)).unwrap();
        }
        owner.write_policy();
        owner
    }

    /// In one step, because a run may be reading it.
    fn write_policy(&self) {
        let root = self.ws.root();
        let mut text = "filesystem:\n  default: INTERNAL\n  paths:\n".to_owned();
        for (place, level) in self.levels.iter().chain(&[("home/agent", Level::Public)]) {
            text += &format!("    {:?}: {level}\n", root.join(place));
        }
        text += &format!(
            "    \"**/*.key\": RESTRICTED\ntaintfs: {{compartments: [{:?}]}}\n",
            root.join("work/clients/*")
        );
        fs::write(root.join("next.yaml"), text).unwrap();
        fs::rename(root.join("next.yaml"), self.ws.policy()).unwrap();
    }

    pub fn label(&self, path: &Path) -> Label {
        let is_key = path.iter().any(|name| name.as_encoded_bytes().ends_with(b".key"));
        let level = self.levels.iter().find(|(place, _)| path.starts_with(place)).unwrap().1;
        let client =
            path.strip_prefix("work/clients").ok().and_then(|rest| rest.iter().next()?.to_str());
        Label {
            level: if is_key { Level::Restricted } else { level },
            compartments: client.into_iter().collect(),
        }
    }

    /// A name directly in a place, which may or may not exist.
    pub fn any_name(&self, rng: &mut Rng) -> PathBuf {
        Path::new(rng.choice(&self.levels).unwrap().0).join(rng.choice(NAMES).unwrap())
    }

    /// Replaces whatever is at `path` with a file, or with a directory that holds one.
    pub fn save(&self, path: &Path, large: bool, directory: bool) -> io::Result<()> {
        let (new, real) = (self.ws.root().join("new"), self.ws.root().join(path));
        let remove = |path: &Path| fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
        let _ = remove(&new);
        let mut bytes = vec![b'.'; if large { LARGE } else { 2 }];
        bytes[0] = mark(self.label(path));
        self.ws.write(if directory { new.join("file") } else { new.clone() }, bytes);
        fs::rename(&new, &real).or_else(|_| remove(&real).and_then(|()| fs::rename(&new, &real)))
    }

    /// Moves `path` to a name at its level or above, and gives that name.
    pub fn move_up(&self, rng: &mut Rng, path: &Path) -> io::Result<PathBuf> {
        let mut to = self.any_name(rng);
        while !self.label(path).flows_to(self.label(&to)) {
            to = self.any_name(rng);
        }
        fs::rename(self.ws.root().join(path), self.ws.root().join(&to)).map(|()| to)
    }

    /// Adds the mark of `path`'s level to the file there, or to the directory and the file in it.
    pub fn add_secret(&self, path: &Path) -> io::Result<()> {
        let secret = [mark(self.label(path))];
        let open = |flags| {
            let (real, flags) = (self.ws.root().join(path), flags | OFlags::CLOEXEC);
            sys::openat2(CWD, real, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS).map(File::from)
        };
        if let Ok(dir) = open(OFlags::DIRECTORY) {
            sys::fsetxattr(&dir, ATTRIBUTE, &secret, XattrFlags::empty())?;
            let _ = sys::mkdirat(&dir, &secret[..], Mode::RWXU);
            return self.add_secret(&path.join("file"));
        }
        let mut file = open(OFlags::WRONLY | OFlags::APPEND)?;
        let status = file.metadata()?;
        if status.nlink() == 1 && !self.linked.contains(&identity(&status)) {
            file.write_all(&secret)?;
            sys::fsetxattr(&file, ATTRIBUTE, &secret, XattrFlags::empty())?;
        }
        Ok(())
    }

    /// Raises one of the rising places by a level, if it can still rise, and has every session reload.
    pub fn reclassify(&mut self, rng: &mut Rng) -> (&'static str, Level) {
        let index = PLACES.len() + rng.usize(..RISING.len());
        let level = &mut self.levels[index].1;
        *level = *Level::ALL.get(*level as usize + 1).unwrap_or(level);
        self.write_policy();
        self.ws.ok(&["reload"]);
        self.levels[index]
    }

    /// Call this only while no agent is acting.
    pub fn assert_nothing_leaked(&mut self) {
        let places: Vec<_> = self.levels.iter().map(|(place, _)| *place).collect();
        for path in entries(self.ws.root(), &places) {
            let real = self.ws.root().join(&path);
            assert_holds_at_most(&real, self.label(&path));
            let status = fs::symlink_metadata(real).unwrap();
            if status.is_file() && status.nlink() > 1 {
                self.linked.insert(identity(&status));
            }
        }
    }
}
