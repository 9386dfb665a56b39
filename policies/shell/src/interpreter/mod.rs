//! An abstract interpreter for shell scripts. It runs nothing: it follows variables, the working
//! directory and the data in pipes and files, and checks each simple command that could run.
//!
//! Each `run_*` method takes the value of stdin, and returns the value of stdout.

mod alternatives;
mod builtins;
mod compound;
mod dispatch;
mod parameters;
mod programs;
mod redirections;
mod shells;
mod simple;
mod traversal;
mod words;
mod wrappers;

use std::collections::BTreeMap;
use std::rc::Rc;

use brush_parser::ast::{FunctionBody, Program};

use self::alternatives::Choices;
use crate::context::Context;
use crate::findings::Violation;
use crate::markers::{
    ARBITRARY, COMPUTED, DOWNLOADED, INHERITED, TOOL_ENVIRONMENT, is_inherited_text,
};
use crate::scope::Scope;
use crate::syntax::{SyntaxError, parse_script};
use crate::tools::{Invocation, Source};

/// The work allowed for one call, in units of about one byte copied.
pub const BUDGET: usize = 16 << 20;
/// The costs of tokenizing one byte, of parsing one byte of a word, of comparing one variable in a
/// merge, and of evaluating one word.
const TOKENIZE_COST: usize = 12;
const PARSE_COST: usize = 32;
const MERGE_COST: usize = 128;
const WORD_COST: usize = 1024;
/// The limit on nested commands, scripts, expansions and wrappers, which bounds the stack.
const MAX_DEPTH: usize = 40;

struct Function {
    body: Rc<FunctionBody>,
    is_called: bool,
    active_call_count: usize,
}

pub struct Interpreter<'a, 'settings> {
    context: Context<'a, 'settings>,
    functions: BTreeMap<String, Function>,
    aliases: BTreeMap<String, String>,
    /// The actions of the traps that the current shell has set.
    traps: Vec<String>,
    choices: Choices,
    budget: &'a mut usize,
    depth: usize,
    /// The number of process substitutions so far, which makes their paths unique.
    pipe_count: usize,
}

impl<'a, 'settings> Interpreter<'a, 'settings> {
    pub fn new(context: Context<'a, 'settings>, budget: &'a mut usize) -> Self {
        Self {
            context,
            functions: BTreeMap::new(),
            choices: Choices::default(),
            aliases: BTreeMap::new(),
            traps: Vec::new(),
            budget,
            depth: 0,
            pipe_count: 0,
        }
    }

    pub fn run_invocation(&mut self, invocation: Invocation) {
        for (name, value) in &invocation.environment {
            self.context.scope.set_variable(name, value);
        }
        match invocation.source {
            Source::Script(script) => drop(self.run_script(&script, "")),
            Source::Argv(words) => drop(self.run_argv(&words, "")),
            Source::TerminalInput(keys) => self.run_terminal_input(&keys),
            Source::Unreadable(detail) => self.context.findings.add_unresolved(detail),
        }
        self.run_traps();
        // A persistent shell may call these functions later.
        let uncalled_functions = self.functions.iter().filter(|(_, function)| !function.is_called);
        for name in uncalled_functions.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.run_in_subshell(|this| this.call_function(&name, &[INHERITED.into()], ""));
        }
    }

    fn run_terminal_input(&mut self, keys: &str) {
        // Ctrl-C and Ctrl-D only end a line or a process.
        let text = keys.replace(['\r', '\u{3}', '\u{4}'], "\n");
        let last_line = text.rsplit('\n').next().unwrap_or_default();
        let is_answer = last_line.len() == 1 && last_line.contains(['y', 'n', 'q', ' ']);
        if !last_line.is_empty() && !is_answer
            || text.ends_with("\\\n")
            || text.contains(|character: char| character.is_control() && character != '\n')
        {
            self.context
                .findings
                .add_unresolved("the terminal input has an unfinished or edited line");
        }
        // The process may be the REPL of another language, whose calls are not shell syntax.
        if self.charge(text.len() * TOKENIZE_COST) && parse_script(&text).is_err() {
            self.run_script(&text.replace(['(', ')'], "\n:\n"), "");
        } else {
            self.run_script(&text, "");
        }
    }

    /// Runs `script`, which is the value of an expansion, a pipe or a file.
    fn run_generated_script(&mut self, script: &str, stdin: &str) -> String {
        if script.contains(DOWNLOADED) {
            self.context.findings.add_violation(Violation::DownloadExecution);
            return COMPUTED.into();
        }
        if script.trim().chars().eq(TOOL_ENVIRONMENT) {
            return String::new();
        }
        let is_inherited = is_inherited_text(script);
        if script.contains(ARBITRARY) || is_inherited && self.context.settings.hold_inherited_code {
            self.context.findings.add_unresolved("the shell code to run is not known");
        }
        self.run_script(script, stdin)
    }

    fn run_script(&mut self, script: &str, stdin: &str) -> String {
        if !self.charge(WORD_COST + script.len().saturating_mul(TOKENIZE_COST)) {
            return String::new();
        }
        match parse_script(script) {
            Ok(Program { complete_commands }) => {
                complete_commands.iter().map(|list| self.run_list(list, stdin)).collect()
            }
            Err(error) => self.report_syntax_error(error),
        }
    }

    /// Returns the value that stands for the text that could not be parsed.
    fn report_syntax_error(&mut self, error: SyntaxError) -> String {
        self.context.findings.add_unresolved(&error.to_string());
        COMPUTED.into()
    }

    /// Subtracts `cost` from the budget. Returns `false`, with a finding, if it is exhausted.
    fn charge(&mut self, cost: usize) -> bool {
        *self.budget = self.budget.saturating_sub(cost);
        if *self.budget == 0 {
            let detail = format!("evaluation exceeds the work budget (limit {BUDGET} units)");
            self.context.findings.add_unresolved(&detail);
        }
        *self.budget > 0
    }

    /// Calls `run` one level deeper, unless the depth limit is reached or the budget is exhausted.
    fn run_nested(&mut self, run: impl FnOnce(&mut Self) -> String) -> String {
        if !self.charge(1) {
            return COMPUTED.into();
        }
        if self.depth == MAX_DEPTH {
            let error = SyntaxError::LimitExceeded("levels of evaluation", MAX_DEPTH);
            return self.report_syntax_error(error);
        }
        self.depth += 1;
        let output = run(self);
        self.depth -= 1;
        if self.charge(output.len()) { output } else { String::new() }
    }

    fn run_in_subshell(&mut self, run: impl FnOnce(&mut Self) -> String) -> String {
        let parent_scope = self.context.scope.clone();
        self.charge(parent_scope.count_variables() * PARSE_COST);
        let parent_traps = std::mem::take(&mut self.traps);
        let output = run(self);
        self.run_traps();
        self.traps = parent_traps;
        self.context.scope = parent_scope;
        output
    }

    /// Calls `run` for code that may or may not be executed.
    fn run_conditionally(&mut self, run: impl FnOnce(&mut Self) -> String) -> String {
        let skipped_scope = self.context.scope.clone();
        let output = run(self);
        self.merge_scope(&skipped_scope);
        output
    }

    fn merge_scope(&mut self, other: &Scope) {
        if self.charge(self.context.scope.count_unshared_variables(other) * MERGE_COST) {
            self.context.scope.merge(other);
        }
    }
}
