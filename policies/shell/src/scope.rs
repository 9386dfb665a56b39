//! The state of one shell process: its variables and its working directory.

use std::collections::BTreeSet;
use std::rc::Rc;

use crate::markers::{COMPUTED, INHERITED, NAME, merge_all_values};
use crate::variables::Variables;

const MAX_DIRECTORIES: usize = 8;
const MAX_ALTERNATIVES: usize = 4;
const MAX_ALTERNATIVE_BYTES: usize = 512;
/// The variable that holds the positional parameters, as an array.
pub const PARAMETERS: &str = "@";

/// Cloning is cheap, because each branch and subshell starts from a copy.
#[derive(Clone)]
pub struct Scope {
    variables: Variables,
    /// The possible working directories. There are several after a conditional `cd`.
    directories: Rc<BTreeSet<String>>,
}

impl Scope {
    pub fn new(directory: &str, home: &str) -> Self {
        let mut scope = Self { variables: Variables::default(), directories: Rc::default() };
        scope.set_directories(BTreeSet::from([directory.into()]));
        scope.set_variable("HOME", home);
        scope
    }

    /// Returns one value that stands for all possible values of `name`.
    pub fn get_variable(&self, name: &str) -> String {
        merge_all_values(self.get_alternatives(name).iter().map(String::as_str))
    }

    pub fn get_alternatives(&self, name: &str) -> Vec<String> {
        match self.variables.get(name) {
            Some(alternatives) => alternatives.to_vec(),
            None => vec![Self::get_initial_value(name)],
        }
    }

    pub fn is_assigned(&self, name: &str) -> bool {
        self.variables.get(name).is_some()
    }

    fn get_initial_value(name: &str) -> String {
        match name {
            "TMPDIR" => "/tmp".into(),
            "SHELL" | "BASH" => "/bin/sh".into(),
            "IFS" => " \t\n".into(),
            "EDITOR" | "VISUAL" | "PAGER" | "USER" | "UID" | "RANDOM" | "BASHPID" => NAME.into(),
            // The shell sets these from the command line's own text.
            "_" | "OPTARG" | "MAPFILE" | "FUNCNAME" => COMPUTED.into(),
            _ if name.starts_with("BASH_") && name != "BASH_SOURCE" => COMPUTED.into(),
            // These hold a whole command line, not just a program or a path.
            "CMD" | "COMMAND" => COMPUTED.into(),
            _ => INHERITED.into(),
        }
    }

    pub fn set_variable(&mut self, name: &str, value: &str) {
        self.variables.insert(name, vec![value.into()]);
    }

    /// Adds the values that `name` has in `other` to its possible values.
    fn merge_variable(&mut self, name: &str, other: &Self) {
        let mut alternatives = self.get_alternatives(name);
        alternatives.extend(other.get_alternatives(name));
        self.set_alternatives(name, alternatives);
    }

    /// Sets the possible values of `name`. Too many, or too long ones, are merged into one.
    pub fn set_alternatives(&mut self, name: &str, mut alternatives: Vec<String>) {
        alternatives.sort();
        alternatives.dedup();
        let is_long = alternatives.iter().any(|value| value.len() > MAX_ALTERNATIVE_BYTES);
        if alternatives.len() > MAX_ALTERNATIVES || is_long {
            alternatives = vec![merge_all_values(alternatives.iter().map(String::as_str))];
        }
        self.variables.insert(name, alternatives);
    }

    /// Replaces the values of each variable that differs from `previous` with one that stands for
    /// all of them, and so for those of later iterations of a loop.
    pub fn widen_variables(&mut self, previous: &Self) {
        for name in self.variables.list_differences(&previous.variables) {
            self.set_variable(&name, &self.get_variable(&name));
        }
    }

    pub fn count_variables(&self) -> usize {
        self.variables.count_entries()
    }

    pub fn get_directories(&self) -> &BTreeSet<String> {
        &self.directories
    }

    pub fn set_directories(&mut self, mut directories: BTreeSet<String>) {
        if directories.len() > MAX_DIRECTORIES {
            directories = BTreeSet::from([COMPUTED.into()]);
        }
        match directories.first() {
            Some(directory) if directories.len() == 1 => self.set_variable("PWD", directory),
            _ => self.set_variable("PWD", &COMPUTED.to_string()),
        }
        self.directories = Rc::new(directories);
    }

    /// Returns the number of variables that a merge with `other` compares.
    pub fn count_unshared_variables(&self, other: &Self) -> usize {
        self.variables.count_unshared_entries(&other.variables)
    }

    pub fn differs_from(&self, other: &Self) -> bool {
        self.directories != other.directories
            || !self.variables.list_differences(&other.variables).is_empty()
    }

    /// Makes this scope stand for either itself or `other`, where two branches join.
    pub fn merge(&mut self, other: &Self) {
        for name in self.variables.list_differences(&other.variables) {
            self.merge_variable(&name, other);
        }
        if self.directories != other.directories {
            self.set_directories(self.directories.union(&other.directories).cloned().collect());
        }
    }

    /// Merges the variables of `caller` after a function call. An assignment to one of them may have
    /// been local, or may have followed a `return`.
    pub fn merge_caller_variables(&mut self, caller: &Self) {
        for name in self.variables.list_differences(&caller.variables) {
            if caller.is_assigned(&name) {
                self.merge_variable(&name, caller);
            }
        }
        self.set_variable(PARAMETERS, &caller.get_variable(PARAMETERS));
    }
}
