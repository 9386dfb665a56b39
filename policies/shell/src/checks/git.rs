//! Stops forced pushes.

use crate::command::{Command, GIT_VALUE_FLAGS};
use crate::context::Context;
use crate::findings::Violation;
use crate::markers::{ARBITRARY, UNRESOLVED};
use crate::options::Options;

const FORCE_FLAGS: &str = "-f --force --force-with-lease --mirror";
const PUSH_VALUE_FLAGS: &str = "-o --push-option --repo --receive-pack --exec";

pub fn check_command(context: &mut Context, command: &Command) {
    if command.program == "git-push" {
        return check_push(context, command.arguments);
    }
    if command.program != "git" {
        return;
    }
    let (global_options, remainder) = Options::parse_leading(command.arguments, GIT_VALUE_FLAGS);
    let Some((subcommand, arguments)) = remainder.split_first() else { return };
    if subcommand == "push" || subcommand == "send-pack" {
        if global_options.get_values("-c").into_iter().any(is_forcing_setting) {
            context.findings.add_violation(Violation::ForcedPush);
        }
        check_push(context, arguments);
    } else if subcommand == "config" {
        let operands = Options::parse(arguments, "").operands;
        if operands.windows(2).any(|pair| is_forcing_setting(&pair.join("="))) {
            context.findings.add_unresolved("`git config` makes later pushes forced");
        }
    } else if subcommand.contains(ARBITRARY)
        || subcommand.contains(UNRESOLVED) && is_forced(&Options::parse(arguments, ""))
    {
        context.findings.add_unresolved("the Git subcommand is not known");
    }
}

fn check_push(context: &mut Context, arguments: &[String]) {
    let options = Options::parse(arguments, PUSH_VALUE_FLAGS);
    let operands = &options.operands;
    let deletes_branch = options.has_flag("-d --delete --prune")
        || operands.iter().any(|refspec| refspec.len() > 1 && refspec.starts_with(':'));
    // After a literal remote, an inherited variable is taken to be the name of a branch.
    let may_be_forced = operands.first().is_some_and(|first| first.starts_with(UNRESOLVED))
        || operands.iter().any(|operand| operand.starts_with(ARBITRARY))
        || options.flags.iter().any(|(flag, _)| flag.contains(UNRESOLVED));
    if is_forced(&options) {
        context.findings.add_violation(Violation::ForcedPush);
    } else if deletes_branch {
        context
            .findings
            .add_unresolved("`git push` deletes a remote branch, which may not be merged");
    } else if may_be_forced {
        context.findings.add_unresolved("an argument of `git push` is not known");
    }
}

fn is_forced(options: &Options) -> bool {
    options.has_flag(FORCE_FLAGS) || options.operands.iter().any(|refspec| refspec.starts_with('+'))
}

/// Returns whether the `KEY=VALUE` in `setting` makes a plain `git push` forced.
fn is_forcing_setting(setting: &str) -> bool {
    let setting = setting.to_ascii_lowercase();
    setting.starts_with("remote.")
        && (setting.contains(".push=+")
            || setting.contains(".mirror") && !setting.ends_with("false"))
}

/// Returns the shell code that a `git` command runs, or that it stores as an alias.
pub fn list_embedded_scripts(arguments: &[String]) -> Vec<String> {
    let (global_options, remainder) = Options::parse_leading(arguments, GIT_VALUE_FLAGS);
    let Some((subcommand, arguments)) = remainder.split_first() else { return Vec::new() };
    let expand_alias = |value: &str| match value.strip_prefix('!') {
        Some(script) => script.to_owned(),
        None => format!("git {value}"),
    };
    let mut scripts = Vec::new();
    for setting in global_options.get_values("-c") {
        if let Some((_, value)) =
            setting.split_once('=').filter(|(key, _)| key.starts_with("alias."))
        {
            scripts.push(format!("{} {}", expand_alias(value), arguments.join(" ")));
        }
    }
    let find_after = |predicate: fn(&str) -> bool| {
        let index = arguments.iter().position(|argument| predicate(argument))?;
        let (_, words) = Options::parse_leading(arguments.get(index + 1..)?, "");
        Some(words.join(" "))
    };
    match subcommand.as_str() {
        "config" => {
            let value = find_after(|key| key.starts_with("alias."));
            scripts.extend(value.as_deref().map(expand_alias));
        }
        "submodule" => scripts.extend(find_after(|word| word == "foreach")),
        "bisect" => scripts.extend(find_after(|word| word == "run")),
        "rebase" => {
            let options = Options::parse(arguments, "-x --exec");
            scripts.extend(options.get_values("-x --exec").into_iter().map(String::from));
        }
        _ => {}
    }
    scripts
}
