//! Lists, pipelines, compound commands and functions.

use std::rc::Rc;

use brush_parser::ast::{
    AndOr, AndOrList, Command, CommandPrefixOrSuffixItem, CompoundCommand, CompoundList,
    CompoundListItem, ExtendedTestExpr, ForClauseCommand, FunctionBody, IfClauseCommand, Pipeline,
    RedirectList, SeparatorOperator,
};

use super::alternatives::MAX_COMBINATIONS;
use super::redirections::Streams;
use super::{Function, Interpreter, MERGE_COST};
use crate::markers::{COMPUTED, NAME, SEPARATOR};
use crate::paths::is_listed;
use crate::scope::PARAMETERS;

impl Interpreter<'_, '_> {
    pub(super) fn run_list(&mut self, list: &CompoundList, stdin: &str) -> String {
        let mut output = String::new();
        for CompoundListItem(chain, separator) in &list.0 {
            output += &match separator {
                SeparatorOperator::Sequence => self.run_chain(chain, stdin),
                SeparatorOperator::Async => {
                    self.run_in_subshell(|this| this.run_chain(chain, stdin))
                }
            };
        }
        output
    }

    fn run_chain(&mut self, chain: &AndOrList, stdin: &str) -> String {
        let mut output = self.run_pipeline(&chain.first, stdin);
        // The scopes in which the chain may have stopped.
        let mut stopped_scopes = Vec::new();
        let mut previous_pipeline = &chain.first;
        for link in &chain.additional {
            let (AndOr::And(pipeline) | AndOr::Or(pipeline)) = link;
            if matches!(link, AndOr::Or(_)) {
                for scope in std::mem::take(&mut stopped_scopes) {
                    self.merge_scope(&scope);
                }
                output += &self.run_conditionally(|this| this.run_pipeline(pipeline, stdin));
            } else {
                if !is_assumed_to_succeed(previous_pipeline) {
                    stopped_scopes.push(self.context.scope.clone());
                }
                output += &self.run_pipeline(pipeline, stdin);
            }
            previous_pipeline = pipeline;
        }
        for scope in &stopped_scopes {
            self.merge_scope(scope);
        }
        output
    }

    fn run_pipeline(&mut self, pipeline: &Pipeline, stdin: &str) -> String {
        if let [command] = pipeline.seq.as_slice() {
            return self.run_command(command, stdin);
        }
        let mut data = stdin.to_owned();
        for command in &pipeline.seq {
            data = self.run_in_subshell(|this| this.run_command(command, &data));
        }
        data
    }

    fn run_command(&mut self, command: &Command, stdin: &str) -> String {
        // Another compound command would repeat its body for the words that it only tests.
        let max_combinations = match command {
            Command::Simple(_)
            | Command::Compound(_, Some(_))
            | Command::Compound(CompoundCommand::ForClause(_), _) => MAX_COMBINATIONS,
            _ => 1,
        };
        self.run_combinations(max_combinations, |this| this.run_combination(command, stdin))
    }

    fn run_combination(&mut self, command: &Command, stdin: &str) -> String {
        self.run_nested(|this| match command {
            Command::Simple(simple) => this.run_simple_command(simple, stdin),
            Command::Compound(compound, redirects) => {
                this.run_redirected(compound, redirects, stdin)
            }
            Command::Function(definition) => {
                let name = &definition.fname.value;
                let body = Rc::new(definition.body.clone());
                // The earlier definition stays in effect if this one is conditional.
                if this.functions.contains_key(name) {
                    this.run_in_subshell(|this| this.call_function(name, &[COMPUTED.into()], ""));
                }
                let function = Function { body, is_called: false, active_call_count: 0 };
                this.functions.insert(name.clone(), function);
                String::new()
            }
        })
    }

    fn run_redirected(
        &mut self,
        compound: &CompoundCommand,
        redirects: &Option<RedirectList>,
        stdin: &str,
    ) -> String {
        let mut streams = Streams::default();
        for redirect in redirects.iter().flat_map(|list| &list.0) {
            self.open_redirection(redirect, &mut streams);
        }
        let output = self.run_compound(compound, streams.stdin.as_deref().unwrap_or(stdin));
        self.close_streams(streams, output)
    }

    fn run_compound(&mut self, compound: &CompoundCommand, stdin: &str) -> String {
        match compound {
            CompoundCommand::BraceGroup(group) => self.run_list(&group.list, stdin),
            CompoundCommand::Subshell(subshell) => {
                self.run_in_subshell(|this| this.run_list(&subshell.list, stdin))
            }
            CompoundCommand::Coprocess(coprocess) => self
                .run_in_subshell(|this| this.run_command(&coprocess.body, &COMPUTED.to_string())),
            CompoundCommand::IfClause(clause) => self.run_if(clause, stdin),
            CompoundCommand::ForClause(clause) => self.run_for(clause, stdin),
            CompoundCommand::CaseClause(clause) => {
                self.expand_to_string(&clause.value.value);
                let mut output = String::new();
                for case in &clause.cases {
                    for pattern in &case.patterns {
                        self.expand_to_string(&pattern.value);
                    }
                    if let Some(list) = &case.cmd {
                        output += &self.run_conditionally(|this| this.run_list(list, stdin));
                    }
                }
                output
            }
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => self
                .run_loop(|this| {
                    this.run_list(&clause.0, stdin) + &this.run_list(&clause.1.list, stdin)
                }),
            CompoundCommand::ArithmeticForClause(clause) => {
                for part in [&clause.initializer, &clause.condition, &clause.updater] {
                    self.expand_here_document(part.as_ref().map_or("", |part| &part.value));
                }
                let initializer = clause.initializer.as_ref();
                if let Some((name, _)) = initializer.and_then(|part| part.value.split_once('=')) {
                    self.context.scope.set_variable(name.trim(), &NAME.to_string());
                }
                self.run_loop(|this| this.run_list(&clause.body.list, stdin))
            }
            CompoundCommand::Arithmetic(command) => {
                self.expand_here_document(&command.expr.value);
                String::new()
            }
            CompoundCommand::ExtendedTest(test) => {
                self.expand_test_operands(&test.expr);
                String::new()
            }
        }
    }

    fn run_if(&mut self, clause: &IfClauseCommand, stdin: &str) -> String {
        let else_clauses = clause.elses.iter().flatten();
        let branches = [(Some(&clause.condition), &clause.then)]
            .into_iter()
            .chain(else_clauses.map(|branch| (branch.condition.as_ref(), &branch.body)));
        let mut output = String::new();
        let mut branch_scopes = Vec::new();
        for (condition, body) in branches {
            let Some(condition) = condition else {
                output += &self.run_list(body, stdin);
                break;
            };
            output += &self.run_list(condition, stdin);
            let skipped_scope = self.context.scope.clone();
            output += &self.run_list(body, stdin);
            branch_scopes.push(std::mem::replace(&mut self.context.scope, skipped_scope));
        }
        for scope in &branch_scopes {
            self.merge_scope(scope);
        }
        output
    }

    fn run_for(&mut self, clause: &ForClauseCommand, stdin: &str) -> String {
        let values: Vec<_> = match &clause.values {
            Some(words) => {
                words.iter().flat_map(|word| self.expand_to_fields(&word.value)).collect()
            }
            None => self.expand_to_fields("\"$@\""),
        };
        let mut output = String::new();
        for value in values {
            self.context.scope.set_variable(&clause.variable_name, &value);
            output += &self.run_conditionally(|this| this.run_list(&clause.body.list, stdin));
        }
        output
    }

    /// Runs `run_iteration` until the scope stops changing, at most three times.
    fn run_loop(&mut self, run_iteration: impl Fn(&mut Self) -> String) -> String {
        let initial_scope = self.context.scope.clone();
        let output = self.run_conditionally(&run_iteration);
        if self.context.scope.differs_from(&initial_scope) {
            let previous_scope = self.context.scope.clone();
            self.run_conditionally(&run_iteration);
            if self.context.scope.differs_from(&previous_scope) {
                self.context.scope.widen_variables(&previous_scope);
                self.run_conditionally(&run_iteration);
            }
        }
        output
    }

    fn expand_test_operands(&mut self, expression: &ExtendedTestExpr) {
        let mut pending = vec![expression];
        while let Some(expression) = pending.pop() {
            match expression {
                ExtendedTestExpr::And(left, right) | ExtendedTestExpr::Or(left, right) => {
                    pending.extend([&**left, &**right]);
                }
                ExtendedTestExpr::Not(inner) | ExtendedTestExpr::Parenthesized(inner) => {
                    pending.push(inner);
                }
                ExtendedTestExpr::UnaryTest(_, word) => drop(self.expand_to_string(&word.value)),
                ExtendedTestExpr::BinaryTest(_, left, right) => {
                    self.expand_to_string(&left.value);
                    self.expand_to_string(&right.value);
                }
            }
        }
    }

    /// Runs the function `name`. Recursion is followed for one level, with unknown arguments.
    pub(super) fn call_function(
        &mut self,
        name: &str,
        arguments: &[String],
        stdin: &str,
    ) -> String {
        let Some(function) = self.functions.get_mut(name) else { return String::new() };
        let parameters = match function.active_call_count {
            0 => arguments.join(&SEPARATOR.to_string()),
            1 => COMPUTED.into(),
            _ => return COMPUTED.into(),
        };
        function.is_called = true;
        function.active_call_count += 1;
        let FunctionBody(compound, redirects) = &*function.body.clone();
        let caller_scope = self.context.scope.clone();
        self.context.scope.set_variable(PARAMETERS, &parameters);
        let output = self.run_nested(|this| this.run_redirected(compound, redirects, stdin));
        self.charge(self.context.scope.count_unshared_variables(&caller_scope) * MERGE_COST);
        self.context.scope.merge_caller_variables(&caller_scope);
        if let Some(function) = self.functions.get_mut(name) {
            function.active_call_count = function.active_call_count.saturating_sub(1);
        }
        output
    }
}

/// Returns whether `pipeline` only changes the directory, or assigns without a command substitution.
fn is_assumed_to_succeed(pipeline: &Pipeline) -> bool {
    let [Command::Simple(command)] = pipeline.seq.as_slice() else { return false };
    let is_plain_assignment = |item: &CommandPrefixOrSuffixItem| match item {
        CommandPrefixOrSuffixItem::AssignmentWord(_, word) => {
            !word.value.contains("$(") && !word.value.contains('`')
        }
        _ => false,
    };
    match &command.word_or_name {
        _ if pipeline.bang => false,
        Some(name) => is_listed("cd pushd popd export", &name.value),
        None => command.prefix.iter().flat_map(|prefix| &prefix.0).all(is_plain_assignment),
    }
}
