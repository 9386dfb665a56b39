//! The builtins that change the shell's state or run code in it.

use std::collections::BTreeSet;

use super::{Interpreter, PARSE_COST};
use crate::command::Command;
use crate::markers::{COMPUTED, CREDENTIAL, INHERITED, SEPARATOR, UNRESOLVED, derive_value};
use crate::output::format_printf;
use crate::scope::PARAMETERS;

/// The variable that holds the stack of `pushd`, as an array with the top first.
const DIRECTORY_STACK: &str = "DIRSTACK";

impl Interpreter<'_, '_> {
    /// Returns `None` if `command` is not one of these builtins.
    pub(super) fn run_builtin(&mut self, command: &Command) -> Option<String> {
        let operands = command.options.operands.as_slice();
        match (command.program, command.arguments) {
            ("eval", arguments) => {
                let script =
                    arguments.strip_prefix(&["--".to_owned()]).unwrap_or(arguments).join(" ");
                return Some(self.run_generated_script(&script, command.stdin));
            }
            ("source" | ".", [path, ..]) => {
                let script = self.read_script(path, command.stdin)?;
                return Some(self.run_generated_script(&script, ""));
            }
            ("trap", _) if operands.len() > 1 => self.set_trap(command.get_first_operand()),
            ("alias", _) => {
                for (name, script) in operands.iter().filter_map(|operand| operand.split_once('='))
                {
                    self.aliases.insert(name.into(), script.into());
                }
            }
            ("set" | "export", []) => return Some(String::from_iter([COMPUTED, CREDENTIAL])),
            ("cd" | "pushd" | "popd", _) => self.change_directory(command),
            ("read" | "readarray" | "mapfile", _) => self.read_variables(command),
            _ => self.update_variables(command)?,
        }
        Some(String::new())
    }

    /// Checks `action` now, and again at the end of the shell. Until then, a variable that it uses
    /// may not be set yet, as in `trap 'rm -r "$d"' EXIT; d=$(mktemp -d)`.
    fn set_trap(&mut self, action: &str) {
        let was_ignoring = std::mem::replace(&mut self.context.findings.ignores_unresolved, true);
        self.run_in_subshell(|this| this.run_generated_script(action, ""));
        self.context.findings.ignores_unresolved = was_ignoring;
        if !self.traps.iter().any(|trap| trap == action) {
            self.traps.push(action.into());
        }
    }

    pub(super) fn run_traps(&mut self) {
        for action in std::mem::take(&mut self.traps) {
            self.run_nested(|this| {
                this.run_in_subshell(|this| this.run_generated_script(&action, ""))
            });
        }
    }

    fn update_variables(&mut self, command: &Command) -> Option<()> {
        let scope = &mut self.context.scope;
        let operands = command.options.operands.as_slice();
        match (command.program, command.arguments) {
            ("printf", [flag, name, arguments @ ..]) if flag == "-v" => {
                scope.set_variable(name, &format_printf(arguments));
            }
            ("set", arguments) if !operands.is_empty() => {
                let parameters = match arguments.iter().position(|argument| argument == "--") {
                    Some(index) => arguments.get(index + 1..)?.join(&SEPARATOR.to_string()),
                    None if command.options.has_flag("-o") => return Some(()),
                    None => operands.join(&SEPARATOR.to_string()),
                };
                scope.set_variable(PARAMETERS, &parameters);
            }
            ("shift", _) => {
                let count = usize::from(command.get_first_operand().parse::<u8>().unwrap_or(1));
                let parameters = scope.get_variable(PARAMETERS);
                match parameters.splitn(count + 1, SEPARATOR).nth(count) {
                    Some(remainder) => scope.set_variable(PARAMETERS, remainder),
                    None if parameters.contains(UNRESOLVED) => {}
                    None => scope.set_variable(PARAMETERS, ""),
                }
            }
            ("unset", _) => {
                for name in operands {
                    scope.set_variable(name, "");
                }
            }
            ("export" | "local" | "declare" | "typeset" | "readonly", _) => {
                for (name, value) in operands.iter().filter_map(|operand| operand.split_once('=')) {
                    scope.set_variable(name, value);
                }
                if command.program != "export" && command.options.has_flag("-n") {
                    self.context.findings.add_unresolved(
                        "the target of a name reference (`declare -n`) is not tracked",
                    );
                }
            }
            _ => return None,
        }
        Some(())
    }

    fn read_variables(&mut self, command: &Command) {
        let names = command.options.operands.as_slice();
        let input = command.stdin.trim();
        let is_one_record = !input.contains('\n')
            || command.options.get_values("-d") == [""] && !input.contains('\0');
        let alternatives = match names {
            _ if input.is_empty() => vec![INHERITED.into()],
            [] | [_] if is_one_record => vec![input.into()],
            [] | [_] if command.program == "read" && !command.options.has_flag("-a -d -n -N") => {
                input.lines().map(|line| line.trim().into()).collect()
            }
            _ => vec![derive_value([input])],
        };
        for name in names.iter().chain(&["REPLY"]) {
            if self.charge(input.len() + alternatives.len() * PARSE_COST) {
                self.context.scope.set_alternatives(name, alternatives.clone());
            }
        }
    }

    /// Runs `cd`, `pushd` or `popd`, which is assumed to succeed.
    fn change_directory(&mut self, command: &Command) {
        let scope = &mut self.context.scope;
        let current_directory = scope.get_variable("PWD");
        let stack = scope.get_variable(DIRECTORY_STACK);
        let target = match (command.program, command.options.operands.first()) {
            ("popd", _) => {
                let (top, remainder) = stack.split_once(SEPARATOR).unwrap_or((&stack, &stack));
                scope.set_variable(DIRECTORY_STACK, remainder);
                top.into()
            }
            (_, Some(&"-")) => scope.get_variable("OLDPWD"),
            (_, Some(path)) => path.to_string(),
            (_, None) => scope.get_variable("HOME"),
        };
        if command.program == "pushd" {
            scope.set_variable(DIRECTORY_STACK, &format!("{current_directory}{SEPARATOR}{stack}"));
        }
        scope.set_variable("OLDPWD", &current_directory);
        self.charge(stack.len());
        self.enter_directory(&target);
    }

    pub(super) fn enter_directory(&mut self, path: &str) {
        let directories = BTreeSet::from_iter(self.context.resolve_path(path));
        self.charge(directories.iter().map(|directory| directory.len() * 64).sum());
        self.context.scope.set_directories(directories);
    }
}
