//! A map of variables that is cheap to clone, and to modify and compare after that. Each command,
//! branch and subshell starts from a clone.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

const MAX_RECENT_COUNT: usize = 16;

/// The possible values of each variable. There are several after a conditional assignment.
type VariableMap = BTreeMap<Rc<str>, Rc<[String]>>;

#[derive(Clone, Default)]
pub struct Variables {
    base: Rc<VariableMap>,
    /// The latest assignments, which override `base`. An assignment after a clone copies only these.
    recent: Rc<VariableMap>,
}

impl Variables {
    pub fn get(&self, name: &str) -> Option<&Rc<[String]>> {
        self.recent.get(name).or_else(|| self.base.get(name))
    }

    pub fn insert(&mut self, name: &str, alternatives: Vec<String>) {
        Rc::make_mut(&mut self.recent).insert(name.into(), alternatives.into());
        if self.recent.len() > MAX_RECENT_COUNT {
            let recent = Rc::unwrap_or_clone(std::mem::take(&mut self.recent));
            Rc::make_mut(&mut self.base).extend(recent);
        }
    }

    /// Returns an upper bound on the number of variables.
    pub fn count_entries(&self) -> usize {
        self.base.len() + self.recent.len()
    }

    /// Returns the number of entries that [`Self::list_differences`] compares.
    pub fn count_unshared_entries(&self, other: &Self) -> usize {
        self.list_unshared_maps(other).map(BTreeMap::len).sum()
    }

    /// Returns the names of the variables whose values differ from those in `other`.
    pub fn list_differences(&self, other: &Self) -> BTreeSet<Rc<str>> {
        let names = self.list_unshared_maps(other).flat_map(BTreeMap::keys);
        names.filter(|name| self.get(name) != other.get(name)).cloned().collect()
    }

    /// Iterates over the maps that have each name whose values can differ.
    fn list_unshared_maps<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a VariableMap> {
        let pairs = [(&self.base, &other.base), (&self.recent, &other.recent)];
        let unshared_pairs = pairs.into_iter().filter(|(own, other)| !Rc::ptr_eq(own, other));
        unshared_pairs.flat_map(|(own, other)| [&**own, &**other])
    }
}
