//! Checks a program whose name or contents are only known at run time.

use brush_parser::word::WordPiece;

use super::Interpreter;
use crate::checks::deletes::RECURSIVE_FLAGS;
use crate::checks::devices::is_device;
use crate::checks::git;
use crate::command::Command;
use crate::findings::Violation;
use crate::markers::{
    ARBITRARY, COMPUTED, CREDENTIAL, DOWNLOADED, INHERITED, NAME, UNRESOLVED, derive_value,
};
use crate::options::is_any_flag;
use crate::paths::{get_file_name, is_listed};
use crate::project::Location;
use crate::syntax::{parse_script, parse_word};

const UNKNOWN_PROGRAM: &str = "the program to run is not known";
const RM_FLAGS: &str = "-r -R -f -v -d --recursive --force --verbose --no-preserve-root";
/// The variables that name a tool by convention, each with a typical value.
const TOOL_VARIABLES: [(&str, &str); 14] = [
    ("AWK", "awk"),
    ("CARGO", "cargo"),
    ("CC", "cc"),
    ("CXX", "c++"),
    ("EDITOR", "vi"),
    ("GIT", "git"),
    ("GREP", "grep"),
    ("MAKE", "make"),
    ("NODE", "node"),
    ("PAGER", "less"),
    ("PERL", "perl"),
    ("PYTHON", "python3"),
    ("SED", "sed"),
    ("VISUAL", "vi"),
];

impl Interpreter<'_, '_> {
    /// Replaces the program `words[0]` with a tool, if `source` is one of `TOOL_VARIABLES` and the
    /// command line does not set it.
    pub(super) fn resolve_tool_variable(
        &mut self,
        source: &str,
        words: &mut [String],
        stdin: &str,
    ) {
        let name = source.trim_matches(['"', '$', '{', '}']);
        let Some((_, tool)) = TOOL_VARIABLES.iter().find(|(variable, _)| *variable == name) else {
            return;
        };
        let Some((path, arguments)) = words.split_first_mut() else { return };
        if !source.contains('$') || self.context.scope.is_assigned(name) {
            return;
        }
        *path = tool.to_string();
        // If the variable is unset, the first argument is the program.
        let is_program = |word: &String| {
            !word.starts_with('-') && get_file_name(word).chars().all(|c| c.is_ascii_alphanumeric())
        };
        if arguments.first().is_some_and(is_program) {
            self.run_in_subshell(|this| this.run_argv(arguments, stdin));
        }
    }

    /// Checks a command that starts with the variable in `source`, which the command line does not
    /// set. It may be a shell that reads `stdin`, or a whole command line unless it is quoted.
    pub(super) fn check_program_variable(
        &mut self,
        source: &str,
        has_arguments: bool,
        stdin: &str,
    ) {
        let mut names =
            source.split(|character: char| !character.is_alphanumeric() && character != '_');
        let name = names.find(|name| !name.is_empty()).unwrap_or_default();
        let is_command_line = is_listed("cmd command", &name.to_ascii_lowercase());
        // With arguments, any other variable is a tool, which `check_inherited_program` checks.
        if has_arguments && !is_command_line {
            return;
        }
        // By convention, a name with a lowercase letter is not exported, so it runs nothing.
        let may_be_set = name.contains(char::is_uppercase) && !name.contains(char::is_lowercase)
            || is_command_line;
        let may_run_unknown_code = if stdin.is_empty() || has_arguments {
            !is_single_field(source)
        } else {
            stdin.contains(UNRESOLVED)
        };
        if may_be_set && may_run_unknown_code && self.context.settings.hold_inherited_code {
            self.context.findings.add_unresolved(UNKNOWN_PROGRAM);
        } else if may_be_set && !has_arguments && stdin.contains(' ') && parse_script(stdin).is_ok()
        {
            self.run_in_subshell(|this| this.run_script(stdin, ""));
        }
    }

    /// Checks a program that is not known, or that the command line has written.
    pub(super) fn check_program_path(&mut self, path: &str, command: &Command) {
        let is_glob = command.program.contains(['*', '?'])
            || command.program.contains('[') && command.program.contains(']');
        if path.contains('/')
            && let Some(contents) = self.context.get_written_file(path).map(String::from)
        {
            self.run_executable(path, &contents, command);
        } else if command.program.contains(DOWNLOADED)
            || is_glob && self.context.read_file(path).contains(DOWNLOADED)
        {
            self.context.findings.add_violation(Violation::DownloadExecution);
        } else if path.contains(ARBITRARY) || is_glob && !self.is_existing_project_file(path) {
            self.context.findings.add_unresolved(UNKNOWN_PROGRAM);
        } else if is_glob || command.program.starts_with([INHERITED, NAME]) {
            self.check_inherited_program(command);
        }
    }

    /// Returns whether the glob `path` can only match files that the project had before the call.
    fn is_existing_project_file(&self, path: &str) -> bool {
        let context = &self.context;
        let is_inside = |path: &String| {
            matches!(context.project.classify_path(path), Location::Inside | Location::WholeProject)
                && !context.matches_written_file(path)
        };
        path.contains('/') && context.resolve_path(path).iter().all(is_inside)
    }

    /// Checks a program that the environment names, as in `$CC -o main main.c`. It is held if its
    /// arguments would make one of the checked programs destructive.
    fn check_inherited_program(&mut self, command: &Command) {
        let context = &self.context;
        let options = &command.options;
        let paths: Vec<_> = (options.operands.iter())
            .flat_map(|operand| context.resolve_path(operand.trim_start_matches("of=")))
            .collect();
        let is_recursive = options.has_flag(RECURSIVE_FLAGS);
        let may_delete = !options.flags.is_empty()
            && options.flags.iter().all(|(flag, _)| is_any_flag(RM_FLAGS, flag))
            && paths.iter().any(|path| match context.project.classify_path(path) {
                Location::Inside => false,
                Location::Outside => true,
                _ => is_recursive,
            });
        let inputs = command.arguments.iter().map(String::as_str).chain([command.stdin]);
        let is_tainted = derive_value(inputs).contains([DOWNLOADED, CREDENTIAL])
            || options.operands.iter().any(|operand| {
                context
                    .read_file(operand.trim_start_matches('@'))
                    .contains([DOWNLOADED, CREDENTIAL])
            });

        if may_delete || is_tainted || paths.iter().any(|path| is_device(path)) {
            self.context.findings.add_unresolved(UNKNOWN_PROGRAM);
        }
        // The program may be Git, a shell, or a wrapper such as `sudo`.
        if command.get_first_operand() == "push" {
            git::check_command(&mut self.context, &Command::new("git", command.arguments, ""));
        }
        match command.arguments {
            [flag, script, ..]
                if flag == "-c" && script.contains(' ') && parse_script(script).is_ok() =>
            {
                self.run_shell_code(script, &[], command.stdin);
            }
            [first, ..] if first.chars().all(|c| c.is_ascii_alphanumeric() || "/.".contains(c)) => {
                self.run_argv(command.arguments, command.stdin);
            }
            _ => {}
        }
    }
}

/// Treats computed text in the program `words[0]` as inherited, if only its directory is unknown or
/// the command is a version probe. `source` must be quoted, or it could expand to a whole command.
pub fn resolve_program_word(source: &str, words: &mut [String]) {
    let Some((path, arguments)) = words.split_first_mut() else { return };
    let is_probe = matches!(arguments, [flag] if flag == "--version" || flag == "--help");
    if path.contains(COMPUTED)
        && (is_probe || !get_file_name(path).contains(ARBITRARY))
        && is_single_field(source)
    {
        *path = path.replace(COMPUTED, &INHERITED.to_string());
    }
}

fn is_single_field(source: &str) -> bool {
    let Ok(pieces) = parse_word(source) else { return false };
    let mut pieces = pieces.iter().map(|piece| &piece.piece);
    !source.contains('@')
        && pieces
            .all(|piece| matches!(piece, WordPiece::Text(_) | WordPiece::DoubleQuotedSequence(_)))
}
