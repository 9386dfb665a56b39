//! Expands a simple command into assignments, arguments and redirections.

use brush_parser::ast::{
    Assignment, AssignmentName, AssignmentValue, CommandPrefixOrSuffixItem as Item, SimpleCommand,
};

use super::Interpreter;
use super::programs::resolve_program_word;
use super::redirections::Streams;
use crate::markers::{INHERITED, SEPARATOR, merge_values};
use crate::paths::is_listed;

/// The builtins whose arguments are assignments.
const DECLARATIONS: &str = "export local declare typeset readonly";

impl Interpreter<'_, '_> {
    pub(super) fn run_simple_command(&mut self, command: &SimpleCommand, stdin: &str) -> String {
        let mut streams = Streams::default();
        let mut words = Vec::new();
        if let Some(name) = &command.word_or_name {
            words = self.expand_to_fields(&name.value);
        }
        let is_declaration = words.first().is_some_and(|name| is_listed(DECLARATIONS, name));
        for item in command.suffix.iter().flat_map(|suffix| &suffix.0) {
            match item {
                Item::AssignmentWord(assignment, _) if is_declaration => {
                    self.assign_variable(assignment, stdin);
                    words.push("_".into());
                }
                _ => self.expand_item(item, &mut words, &mut streams, stdin),
            }
        }
        // The arguments are expanded first, since they do not see the command's own assignments.
        let mut replaced_values = Vec::new();
        for item in command.prefix.iter().flat_map(|prefix| &prefix.0) {
            match item {
                Item::AssignmentWord(assignment, _) => {
                    replaced_values.push(self.assign_variable(assignment, stdin));
                }
                _ => self.expand_item(item, &mut words, &mut streams, stdin),
            }
        }
        let input = streams.stdin.as_deref().unwrap_or(stdin);
        if let Some(name) = &command.word_or_name {
            resolve_program_word(&name.value, &mut words);
            self.resolve_tool_variable(&name.value, &mut words, input);
            if words.first() == Some(&INHERITED.to_string()) {
                self.check_program_variable(&name.value, words.len() > 1, input);
            }
            if name.value == "exec"
                && let Some(Item::Word(program)) =
                    command.suffix.as_ref().and_then(|suffix| suffix.0.first())
            {
                resolve_program_word(&program.value, words.get_mut(1..).unwrap_or_default());
            }
        }
        let mut output = String::new();
        if !words.is_empty() {
            output = self.run_argv(&words, input);
            for (name, value) in replaced_values.iter().rev() {
                self.context.scope.set_variable(name, value);
            }
        } else if let Some(contents) = &streams.stdin {
            // `$(<FILE)` is the contents of the file.
            output.clone_from(contents);
        }
        self.close_streams(streams, output)
    }

    fn expand_item<'a>(
        &mut self,
        item: &'a Item,
        words: &mut Vec<String>,
        streams: &mut Streams<'a>,
        stdin: &str,
    ) {
        match item {
            Item::IoRedirect(redirect) => self.open_redirection(redirect, streams),
            Item::ProcessSubstitution(kind, subshell) => {
                words.push(self.open_process_substitution(kind, &subshell.list, streams));
            }
            Item::Word(word) => words.extend(self.expand_argument(&word.value, stdin)),
            // Bash expands the tilde in an argument such as `of=~/file`.
            Item::AssignmentWord(_, word) => {
                let text = word.value.replacen("=~/", "=${HOME}/", 1);
                words.extend(self.expand_argument(&text, stdin));
            }
        }
    }

    /// Performs `assignment`, and returns the variable's name and its previous value.
    fn assign_variable<'a>(
        &mut self,
        assignment: &'a Assignment,
        stdin: &str,
    ) -> (&'a str, String) {
        let mut value = match &assignment.value {
            AssignmentValue::Scalar(word) => self.expand_assigned_value(&word.value, stdin),
            AssignmentValue::Array(elements) => {
                let words =
                    elements.iter().flat_map(|(_, word)| self.expand_argument(&word.value, stdin));
                let elements = words.collect::<Vec<_>>().join(&SEPARATOR.to_string());
                if assignment.append { format!("{SEPARATOR}{elements}") } else { elements }
            }
        };
        let (AssignmentName::VariableName(name) | AssignmentName::ArrayElementName(name, _)) =
            &assignment.name;
        let previous_value = self.context.scope.get_variable(name);
        self.charge(previous_value.len());
        if let AssignmentName::ArrayElementName(_, index) = &assignment.name {
            self.expand_here_document(index);
            value = merge_values(&previous_value, &value);
        } else if assignment.append {
            value.insert_str(0, &previous_value);
        }
        self.context.scope.set_variable(name, &value);
        (name, previous_value)
    }
}
