
// scripts/mutants.sh appends this to its copy of src/lib.rs.

/// Whether `TAINTFS_MUTANT` has switched on the mutant with this number.
pub fn mutant(number: usize) -> bool {
    static CHOSEN: std::sync::LazyLock<Option<usize>> =
        std::sync::LazyLock::new(|| std::env::var("TAINTFS_MUTANT").ok()?.parse().ok());
    *CHOSEN == Some(number)
}

#[cfg(test)]
extern crate self as taintfs;
#[cfg(test)]
mod monitor;
