//! Predicts what a program writes to stdout and to files.

use crate::command::Command;
use crate::context::Context;
use crate::escapes::decode_escapes;
use crate::filters::{
    SEARCH_PROGRAMS, is_trimming_filter, list_expressions, lists_files, split_patterns,
};
use crate::markers::{
    ARBITRARY, COMPUTED, CREDENTIAL, INHERITED, NAME, TOOL_ENVIRONMENT, UNRESOLVED, derive_value,
    is_inherited_text,
};
use crate::paths::{get_file_name, is_listed};

/// The programs that print a number, a digest or a short name.
const NAME_PROGRAMS: &str = "arch cksum hostname id md5sum nproc pgrep pidof sha1sum sha256sum \
    shasum uname uuidgen wc whoami";
/// The programs and subcommands that print shell code to set up an installed tool.
const SETUP_PROGRAMS: &str = "dircolors keychain ssh-agent lesspipe";
const SETUP_SUBCOMMANDS: &str =
    "activate completion completions deactivate env hook init shell shellenv";
const SETUP_FLAGS: &str = "--bash --sh-syntax --zsh";
const STDIN_PATHS: &str = "- /dev/stdin /dev/fd/0 /proc/self/fd/0";
const MAX_PRINTF_BYTES: usize = 1 << 20;

pub fn is_stdin_path(path: &str) -> bool {
    is_listed(STDIN_PATHS, path)
}

/// Returns the output of `command`, and records the files that it writes.
pub fn predict_output(context: &mut Context, command: &Command) -> String {
    let operands = &command.options.operands;
    let first_operand = command.get_first_operand();
    let has_literal_input = command.stdin.is_empty()
        && command.arguments.iter().all(|argument| !argument.contains(ARBITRARY));
    match command.program {
        "echo" => format_echo(command.arguments),
        "printf" => format_printf(command.arguments),
        "true" | "false" | ":" | "[" | "test" | "mkdir" | "chmod" | "touch" | "rm" | "sleep" => {
            String::new()
        }
        "cat" if operands.is_empty() && !command.stdin.is_empty() => command.stdin.into(),
        "cat" if !operands.is_empty() => {
            operands.iter().map(|path| read_operand(context, command, path)).collect()
        }
        "tee" => {
            for path in operands {
                context.write_file(path, command.stdin);
            }
            command.stdin.into()
        }
        "pwd" => context.scope.get_variable("PWD"),
        "mktemp" => format_temporary_path(command),
        "dirname" => format_parent_directory(first_operand),
        "basename" if first_operand.contains(ARBITRARY) => derive_value([first_operand]),
        "basename" => get_file_name(first_operand).into(),
        "realpath" | "readlink" | "cygpath" | "wslpath" => first_operand.into(),
        "which" | "type" => format_program_paths(operands.iter().copied()),
        "date" => first_operand.trim_start_matches('+').replace('%', "") + &NAME.to_string(),
        "getopt" if has_literal_input => INHERITED.into(),
        "seq" if command.options.flags.is_empty() => NAME.into(),
        "printenv" if operands.is_empty() => derive_value([CREDENTIAL.to_string().as_str()]),
        "printenv" => context.scope.get_variable(first_operand),
        "ls" if operands.is_empty() => "*".into(),
        "ls" => operands.join("\n"),
        _ if lists_files(command) => format_entries(split_patterns(command).1),
        _ if is_line_filter(command) => filter_lines(command),
        _ if is_inherited_text(command.stdin) && is_trimming_filter(command) => INHERITED.into(),
        "git" => predict_git_output(context, command),
        "cp" | "mv" | "install" | "ln" => copy_files(context, command),
        program if is_listed(NAME_PROGRAMS, program) => NAME.into(),
        program if is_listed(SETUP_PROGRAMS, program) => String::from_iter(TOOL_ENVIRONMENT),
        _ if has_literal_input && is_setup_query(command) => String::from_iter(TOOL_ENVIRONMENT),
        _ if has_literal_input && is_location_query(command) => INHERITED.into(),
        _ => predict_unknown_output(context, command),
    }
}

fn read_operand(context: &Context, command: &Command, path: &str) -> String {
    if is_stdin_path(path) { command.stdin.into() } else { context.read_file(path) }
}

/// Returns whether `command` only selects or reorders the lines of its stdin.
fn is_line_filter(command: &Command) -> bool {
    let options = &command.options;
    let (_, operands) = split_patterns(command);
    let reads_only_stdin = if is_listed(SEARCH_PROGRAMS, command.program) {
        operands.is_empty() && !options.has_flag("-r -R --recursive --replace")
    } else {
        // A number is the value of a flag such as `-n`.
        is_listed("sort uniq head tail", command.program)
            && operands.iter().all(|operand| operand.parse::<i64>().is_ok())
    };
    reads_only_stdin
        && !command.stdin.is_empty()
        && !options.has_flag("-o -c --only-matching --bytes")
}

/// Returns the output of a line filter. A selection from all entries of a directory is some entry.
fn filter_lines(command: &Command) -> String {
    let is_selection = command.program == "head"
        || command.program == "tail"
        || is_listed(SEARCH_PROGRAMS, command.program)
            && !command.options.has_flag("-v --invert-match");
    if is_selection && command.stdin == "*" { NAME.into() } else { command.stdin.into() }
}

/// Returns the paths at which the programs `names` are assumed to be installed.
pub fn format_program_paths<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let format_path = |name: &str| {
        let directory =
            if name.contains('/') || name.contains(UNRESOLVED) { "" } else { "/usr/bin/" };
        format!("{directory}{name}\n")
    };
    names.map(format_path).collect()
}

/// Returns whether `command` asks a tool for its environment, as `pyenv init` does.
fn is_setup_query(command: &Command) -> bool {
    let subcommand = command.get_first_operand();
    match command.program {
        "conda" | "mamba" if subcommand.starts_with("shell.") => true,
        "direnv" if subcommand == "export" => true,
        program if subcommand.is_empty() => {
            program.ends_with("-agent")
                || program.ends_with("-daemon")
                || command.arguments.iter().any(|argument| is_listed(SETUP_FLAGS, argument))
        }
        // A plugin's subcommand has a prefix, as in `pyenv virtualenv-init`.
        _ => is_listed(SETUP_SUBCOMMANDS, subcommand.rsplit('-').next().unwrap_or_default()),
    }
}

/// Returns whether `command` asks a tool for one of its directories, as `brew --prefix` does.
fn is_location_query(command: &Command) -> bool {
    command.options.has_flag("--prefix --bindir --libdir --exec-path")
        || is_listed("bin prefix root which", command.get_first_operand())
}

/// An unknown program may copy any input to stdout, or to an output file among its arguments.
fn predict_unknown_output(context: &mut Context, command: &Command) -> String {
    let mut inputs = vec![command.stdin.to_owned()];
    let mut expressions = list_expressions(command);
    for argument in command.arguments {
        inputs.push(argument.clone());
        if let Some(index) = expressions.iter().position(|expression| expression == argument) {
            expressions.swap_remove(index);
        } else if !argument.starts_with('-') {
            inputs.push(context.read_file(argument.trim_start_matches("if=")));
        }
    }
    let output = derive_value(inputs.iter().map(String::as_str));
    if output != COMPUTED.to_string()
        && let Some(path) = find_output_file(command)
    {
        context.write_file(path, &output);
    }
    output
}

fn find_output_file<'a>(command: &Command<'a>) -> Option<&'a str> {
    let operands = &command.options.operands;
    match command.program {
        "tar" => command.options.get_values("-f --file").pop().or(operands.get(1).copied()),
        "zip" => operands.first().copied(),
        "7z" => operands.get(1).copied(),
        "dd" => operands.iter().find_map(|operand| operand.strip_prefix("of=")),
        _ => {
            let mut arguments = command.arguments.iter();
            arguments.find(|argument| is_listed("-o -out --output", argument));
            arguments.next().map(String::as_str)
        }
    }
}

fn predict_git_output(context: &mut Context, command: &Command) -> String {
    let options = &command.options;
    match command.get_first_operand() {
        // This prints the script's own parameters in quotes, as `getopt` does.
        "rev-parse" if is_quoting_parameters(command) => String::from_iter(TOOL_ENVIRONMENT),
        _ if options.has_flag("-C -c --format --sq-quote") => {
            predict_unknown_output(context, command)
        }
        "rev-parse" if options.has_flag("--show-toplevel") => context.project.root.clone(),
        "rev-parse"
            if options.has_flag("--git-dir --git-common-dir --absolute-git-dir --git-path") =>
        {
            let entry = options.operands.get(1).copied().unwrap_or_default();
            format!("{}/.git/{entry}", context.project.root).trim_end_matches('/').into()
        }
        "rev-parse" | "branch" | "symbolic-ref" | "describe" | "ls-files" | "remote" => NAME.into(),
        "diff" if options.has_flag("--name-only") => NAME.into(),
        _ => predict_unknown_output(context, command),
    }
}

fn is_quoting_parameters(command: &Command) -> bool {
    let mut parameters = command.options.operands.iter().skip(1);
    command.options.has_flag("--sq-quote")
        && parameters.all(|parameter| parameter.chars().all(|character| character == INHERITED))
}

/// Returns the sources and the destination of a command like `cp`.
pub fn split_destination<'a, 'b>(command: &'b Command<'a>) -> Option<(&'b [&'a str], &'a str)> {
    let operands = command.options.operands.as_slice();
    match command.options.get_values("-t --target-directory").pop() {
        Some(directory) => Some((operands, directory)),
        None => operands.split_last().map(|(destination, sources)| (sources, *destination)),
    }
}

fn copy_files(context: &mut Context, command: &Command) -> String {
    let Some((sources, destination)) = split_destination(command) else { return String::new() };
    for source in sources {
        let contents = read_operand(context, command, source);
        if command.program == "ln" && command.options.has_flag("-s --symbolic") {
            let is_directory = destination.ends_with(['/', '.']);
            let name = if is_directory { get_file_name(source) } else { "" };
            context.add_link(&format!("{destination}/{name}"), source);
        } else if contents != COMPUTED.to_string() {
            // The destination may be a file or a directory.
            context.write_file(destination, &contents);
            context.write_file(&format!("{destination}/{}", get_file_name(source)), &contents);
        }
    }
    String::new()
}

/// Returns one line for each of `directories`, with the path of an unknown entry below it.
fn format_entries(directories: &[&str]) -> String {
    let directories = if directories.is_empty() { &["."] } else { directories };
    directories.iter().map(|directory| format!("{directory}/{NAME}\n")).collect()
}

fn format_temporary_path(command: &Command) -> String {
    let template = command.get_first_operand();
    match command.options.get_values("-p --tmpdir").pop() {
        _ if template.contains("..") => COMPUTED.into(),
        // The new file is safe to delete wherever it is.
        Some(directory) if !directory.contains(UNRESOLVED) => format!("{directory}/{NAME}"),
        _ => format!("/tmp/{NAME}"),
    }
}

fn format_parent_directory(path: &str) -> String {
    match path.trim_end_matches('/').rsplit_once('/') {
        _ if get_file_name(path).contains(UNRESOLVED) => path.into(),
        Some(("", _)) => "/".into(),
        Some((parent, _)) => parent.into(),
        None if path.starts_with('/') => "/".into(),
        None => ".".into(),
    }
}

fn format_echo(arguments: &[String]) -> String {
    let is_flag = |argument: &&String| is_listed("-n -e -E -ne -en", argument);
    let flag_count = arguments.iter().take_while(is_flag).count();
    let (flags, words) = arguments.split_at(flag_count);
    let text = words.join(" ");
    let ending = if flags.iter().any(|flag| flag.contains('n')) { "" } else { "\n" };
    // Shells differ in which escapes `echo` decodes, except for `-e` with `\n`.
    let decodes_escapes = flags.iter().any(|flag| flag.contains('e'));
    let text = if decodes_escapes { text.replace(r"\n", "\n") } else { text };
    if text.contains('\\') { format!("{text}{ending}{COMPUTED}") } else { text + ending }
}

pub fn format_printf(arguments: &[String]) -> String {
    let mut values = arguments.iter().skip_while(|argument| *argument == "--").peekable();
    let format = decode_escapes(values.next().map_or("", String::as_str));
    let mut output = String::new();
    loop {
        let mut characters = format.chars();
        let mut has_directive = false;
        while let Some(character) = characters.next() {
            if character != '%' {
                output.push(character);
                continue;
            }
            let directive = characters.next();
            if directive == Some('%') {
                output.push('%');
                continue;
            }
            has_directive = true;
            let value = values.next().map_or("", String::as_str);
            match directive {
                Some('s') => output += value,
                Some('b') => output += &decode_escapes(value),
                Some('d') => output.push(NAME),
                _ => output += &derive_value([value]),
            }
        }
        if output.len() > MAX_PRINTF_BYTES {
            return derive_value(arguments.iter().map(String::as_str));
        }
        if !has_directive || values.peek().is_none() {
            return output;
        }
    }
}
