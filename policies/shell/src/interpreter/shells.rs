//! Shells, and the interpreters of other languages.

use super::Interpreter;
use crate::command::Command;
use crate::findings::Violation;
use crate::markers::{ARBITRARY, DOWNLOADED, SEPARATOR};
use crate::options::Options;
use crate::output::is_stdin_path;
use crate::paths::{get_file_name, is_listed};
use crate::scope::PARAMETERS;

const SHELLS: &str = "sh bash rbash dash ash zsh ksh mksh fish csh tcsh";
const EVALUATORS: &str = "eval exec system os.system";
/// The interpreters, their flags whose value is the code, and their other flags that take a value.
const INTERPRETERS: [(&str, &str, &str); 6] = [
    ("python pypy", "-c -m", "-W -X"),
    ("node nodejs bun deno tsx", "-e -p --eval --print", "-r --require --import"),
    ("perl", "-e -E", "-I -M"),
    ("ruby lua luajit rscript osascript julia", "-e", "-I -r"),
    ("php", "-r", "-c -d"),
    ("pwsh powershell", "-c", ""),
];

impl Interpreter<'_, '_> {
    /// Returns `None` if `command` is not a shell, or if its output is that of an unknown program.
    pub(super) fn run_interpreter(&mut self, command: &Command) -> Option<String> {
        let name = command.program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        if is_listed(SHELLS, name) {
            return self.run_shell(command);
        }
        let (_, code_flags, value_flags) =
            INTERPRETERS.iter().find(|(names, ..)| is_listed(names, name))?;
        let value_flags = format!("{code_flags} {value_flags}");
        let arguments = match command.arguments.split_first() {
            Some((subcommand, remainder)) if subcommand == "run" => remainder,
            _ => command.arguments,
        };
        let (options, operands) = Options::parse_leading(arguments, &value_flags);
        // PHP passes the words after `--` to the script, which it then reads from stdin.
        let last_flag = arguments.iter().rev().nth(operands.len());
        let reads_stdin = name == "php" && last_flag.is_some_and(|flag| flag == "--");
        let operands = operands.strip_prefix(&["run".to_owned()]).unwrap_or(operands);
        let code = match (options.get_values(code_flags).pop(), operands.first()) {
            (Some(code), _) if evaluates_input(code) => format!("{code}{}", command.stdin),
            (Some(code), _) => code.into(),
            (None, Some(path)) if !reads_stdin => self.read_script(path, command.stdin)?,
            (None, _) => command.stdin.into(),
        };
        if code.contains(DOWNLOADED) {
            self.context.findings.add_violation(Violation::DownloadExecution);
        } else if code.starts_with(ARBITRARY) && code.trim_end().ends_with(ARBITRARY) {
            self.context.findings.add_unresolved("the interpreter's code is not known");
        }
        None
    }

    fn run_shell(&mut self, command: &Command) -> Option<String> {
        // `+x` unsets the option that `-x` sets.
        let normalize_flag = |word: &String| match word.strip_prefix('+') {
            Some(letters) if letters.chars().all(char::is_alphabetic) => {
                format!("-{}", letters.replace('n', "x"))
            }
            _ => word.clone(),
        };
        let arguments: Vec<_> = command.arguments.iter().map(normalize_flag).collect();
        let (options, operands) = Options::parse_leading(&arguments, "-o -O --rcfile --init-file");
        let operands = operands.strip_prefix(&["-".to_owned()]).unwrap_or(operands);
        // A shell takes the value of `-o` from the next argument, even within a cluster.
        let has_code_flag =
            options.has_flag("-c --command") || options.get_values("-o").contains(&"c");
        match operands {
            _ if options.has_flag("--version")
                || arguments.first().is_some_and(|flag| flag == "-n") =>
            {
                None
            }
            [script, parameters @ ..] if has_code_flag => Some(self.run_in_subshell(|this| {
                let name = parameters.first().map_or(command.program, String::as_str);
                this.context.scope.set_variable("0", name);
                this.run_shell_code(script, parameters.get(1..).unwrap_or_default(), command.stdin)
            })),
            [path, parameters @ ..] if !options.has_flag("-s") => {
                let script = self.read_script(path, command.stdin)?;
                let stdin = if is_stdin_path(path) { "" } else { command.stdin };
                Some(self.run_script_file(path, &script, parameters, stdin))
            }
            parameters => Some(self.run_shell_code(command.stdin, parameters, "")),
        }
    }

    /// Returns the code at `path`, unless it is an existing file, which cannot be read.
    pub(super) fn read_script(&self, path: &str, stdin: &str) -> Option<String> {
        if is_stdin_path(path) {
            return Some(stdin.into());
        }
        self.context.get_written_file(path).map(String::from)
    }

    /// Runs `script` in a new shell, with `parameters` as its positional parameters.
    pub(super) fn run_shell_code(
        &mut self,
        script: &str,
        parameters: &[String],
        stdin: &str,
    ) -> String {
        self.run_in_subshell(|this| {
            this.context.scope.set_variable(PARAMETERS, &parameters.join(&SEPARATOR.to_string()));
            this.run_generated_script(script, stdin)
        })
    }

    /// Runs `script`, which the command line has written to `path`, in a new shell.
    fn run_script_file(
        &mut self,
        path: &str,
        script: &str,
        parameters: &[String],
        stdin: &str,
    ) -> String {
        self.run_in_subshell(|this| {
            for name in ["0", "BASH_SOURCE"] {
                this.context.scope.set_variable(name, path);
            }
            this.run_shell_code(script, parameters, stdin)
        })
    }

    /// Runs the file at `path`, to which the command line has written `contents`.
    pub(super) fn run_executable(&mut self, path: &str, contents: &str, command: &Command) {
        let shebang = contents.strip_prefix("#!").and_then(|contents| contents.lines().next());
        let is_shell = |word| is_listed(SHELLS, get_file_name(word));
        if contents.contains(DOWNLOADED) || shebang.is_none_or(|line| line.split(' ').any(is_shell))
        {
            self.run_script_file(path, contents, command.arguments, command.stdin);
        }
    }
}

/// Returns whether the inline `code` of an interpreter may run its stdin as code.
fn evaluates_input(code: &str) -> bool {
    let is_word_character =
        |character: char| character.is_alphanumeric() || "_.".contains(character);
    // A quoted name is a key in the data, unless the code looks a function up by its name.
    let uses_reflection = ["getattr", "builtins", "global"].iter().any(|name| code.contains(name));
    let mut code = code.to_owned();
    if !uses_reflection {
        for name in EVALUATORS.split_ascii_whitespace() {
            code = code.replace(&format!("'{name}'"), " ").replace(&format!("\"{name}\""), " ");
        }
    }
    code.split(|character| !is_word_character(character)).any(|word| is_listed(EVALUATORS, word))
}
