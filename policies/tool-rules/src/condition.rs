//! CEL conditions, which are validated at load time and evaluated with strict typing.

use std::collections::BTreeSet;
use std::sync::Arc;

use cel::common::ast::operators::{IN, INDEX};
use cel::common::ast::{EntryExpr, Expr, LiteralValue};
use cel::{Context, Env, ExecutionError, IdedExpr, Value};
use varco_sdk::{Event, Result, Tool};

use crate::{operators, variables};

/// CEL's standard functions, its string extension, and the strict operators.
pub struct CelEnvironment {
    env: Arc<Env>,
    root: Context<'static, 'static>,
}

pub struct Condition {
    expression: IdedExpr,
    variables: BTreeSet<String>,
    facts: BTreeSet<String>,
    /// The field names in the condition's source. They are not content, so a reason may quote them.
    fields: BTreeSet<String>,
    /// The string literals in the condition's source.
    strings: BTreeSet<String>,
}

impl CelEnvironment {
    pub fn new() -> Result<Self> {
        let mut env = Env::stdlib();
        env.add_extension(cel::extensions::strings)?;
        let env = Arc::new(env);
        let mut root = Context::with_env(env.clone());
        operators::register_operators(&mut root)?;
        Ok(Self { env, root })
    }

    pub fn compile_condition(&self, source: &str) -> Result<Condition> {
        let mut expression = self.env.parser().parse(source).map_err(|errors| {
            let first = errors.errors.first();
            first
                .map(|error| format!("{} (at character {})", error.msg, error.pos.1))
                .unwrap_or_default()
        })?;
        let mut condition = Condition {
            expression: IdedExpr::default(),
            variables: BTreeSet::new(),
            facts: BTreeSet::new(),
            fields: BTreeSet::new(),
            strings: BTreeSet::new(),
        };
        self.prepare_expression(&mut expression.expr, &[], &mut condition)?;
        Ok(Condition { expression, ..condition })
    }

    /// Adds the names that `expression` reads to `condition`, rejects unknown names, and replaces
    /// operators with their strict versions. `locals` lists the comprehension variables in scope.
    fn prepare_expression(
        &self,
        expression: &mut Expr,
        locals: &[&str],
        condition: &mut Condition,
    ) -> Result<()> {
        if let Some((base, field)) = parse_field_access(expression) {
            condition.fields.insert(field.into());
            if matches!(base, Expr::Ident(name) if name == "facts") {
                condition.facts.insert(field.into());
                return Ok(());
            }
        }
        let mut locals = locals.to_vec();
        let children: Vec<&mut IdedExpr> = match expression {
            Expr::Ident(name) => return record_variable(name, &locals, condition),
            Expr::Select(select) => vec![&mut select.operand],
            Expr::List(list) => list.elements.iter_mut().collect(),
            Expr::Map(map) => map
                .entries
                .iter_mut()
                .flat_map(|entry| match &mut entry.expr {
                    EntryExpr::MapEntry(entry) => vec![&mut entry.key, &mut entry.value],
                    EntryExpr::StructField(field) => vec![&mut field.value],
                })
                .collect(),
            Expr::Comprehension(comprehension) => {
                let comprehension = &mut **comprehension;
                locals.extend([&*comprehension.iter_var, &*comprehension.accu_var]);
                locals.extend(comprehension.iter_var2.as_deref());
                vec![
                    &mut comprehension.iter_range,
                    &mut comprehension.accu_init,
                    &mut comprehension.loop_cond,
                    &mut comprehension.loop_step,
                    &mut comprehension.result,
                ]
            }
            Expr::Call(call) => {
                let name = &call.func_name;
                let is_operator = !name.starts_with(char::is_alphabetic);
                if !is_operator && self.env.function(name).is_none() {
                    return Err(format!("unknown function `{name}`").into());
                }
                if name == "matches"
                    && let Some(argument) = call.args.last()
                    && let Expr::Literal(LiteralValue::String(regex)) = &argument.expr
                {
                    self.validate_regex(regex.inner())?;
                }
                // `map` and `filter` append to their accumulator with `+`, which CEL does in place.
                if let Some(strict_name) = operators::get_strict_name(name)
                    && !call.args.iter().any(is_accumulator)
                {
                    call.func_name = strict_name;
                }
                call.args.iter_mut().chain(call.target.as_deref_mut()).collect()
            }
            Expr::Struct(_) => return Err("CEL message literals are not supported".into()),
            Expr::Literal(LiteralValue::String(text)) => {
                condition.strings.insert(text.inner().into());
                Vec::new()
            }
            Expr::Literal(_) | Expr::Unspecified => Vec::new(),
        };
        for child in children {
            self.prepare_expression(&mut child.expr, &locals, condition)?;
        }
        Ok(())
    }

    fn validate_regex(&self, regex: &str) -> Result<()> {
        let expression = self.env.parser().parse("''.matches(regex)")?;
        let mut scope = self.root.new_inner_scope();
        scope.add_variable_from_value("regex", regex);
        scope.resolve(&expression)?;
        Ok(())
    }

    /// Returns a scope with the variables that `conditions` read, bound for one call.
    pub fn build_scope<'a>(
        &self,
        conditions: impl Iterator<Item = &'a Condition>,
        event: &Event,
        tool: &Tool,
    ) -> Context<'_, 'static> {
        let names: BTreeSet<_> = conditions.flat_map(|condition| &condition.variables).collect();
        let mut scope = self.root.new_inner_scope();
        for name in names {
            scope.add_variable_from_value(name, variables::get_variable(name, event, tool));
        }
        scope
    }

    /// Returns a scope with only the variables that are the same in every call of `tool_name` by
    /// the caller of `event`.
    pub fn build_listing_scope(&self, event: &Event, tool_name: &str) -> Context<'_, 'static> {
        let mut scope = self.root.new_inner_scope();
        scope.add_variable_from_value("tool", tool_name);
        for name in variables::CALLER_NAMES {
            scope.add_variable_from_value(name, variables::get_caller_variable(name, event));
        }
        scope
    }
}

fn is_accumulator(argument: &IdedExpr) -> bool {
    matches!(&argument.expr, Expr::Ident(name) if name.starts_with('@'))
}

/// Returns `a` and `b` for the expressions `a.b`, `a["b"]` and `"b" in a`.
fn parse_field_access(expression: &Expr) -> Option<(&Expr, &str)> {
    let (base, key) = match expression {
        Expr::Select(select) => return Some((&select.operand.expr, &select.field)),
        Expr::Call(call) => match (&*call.func_name, &*call.args) {
            (INDEX, [base, key]) | (IN, [key, base]) => (base, key),
            _ => return None,
        },
        _ => return None,
    };
    match &key.expr {
        Expr::Literal(LiteralValue::String(key)) => Some((&base.expr, key.inner())),
        _ => None,
    }
}

fn record_variable(name: &str, locals: &[&str], condition: &mut Condition) -> Result<()> {
    const TYPE_NAMES: [&str; 9] =
        ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "uint"];
    if locals.contains(&name) || TYPE_NAMES.contains(&name) {
        Ok(())
    } else if name == "facts" {
        Err("`facts` requires a literal fact name, as in `facts.orders`".into())
    } else if variables::NAMES.contains(&name) {
        condition.variables.insert(name.into());
        Ok(())
    } else {
        let known_names = variables::NAMES.join(", ");
        Err(format!("unknown variable `{name}`; the variables are {known_names}").into())
    }
}

impl Condition {
    /// Evaluates the condition for `tool_name`, and then for that name without each of its
    /// namespaces, until it is true. So a rule for `read` restricts `files.read`, unless one of its
    /// strings names that namespace, as in `tool != "files.read"`.
    pub fn evaluate_for_tool(
        &self,
        scope: &Context,
        event: &Event,
        mut tool_name: &str,
    ) -> std::result::Result<bool, String> {
        let mut is_true = self.evaluate(scope, event)?;
        while !is_true
            && self.variables.contains("tool")
            && let Some((_, local_name)) = tool_name.split_once('.')
            && !self.strings.iter().any(|text| text.contains('.') && tool_name.starts_with(text))
        {
            tool_name = local_name;
            let mut scope = scope.new_inner_scope();
            scope.add_variable_from_value("tool", tool_name);
            is_true = self.evaluate(&scope, event)?;
        }
        Ok(is_true)
    }

    /// An error message names types but never values.
    fn evaluate(&self, scope: &Context, event: &Event) -> std::result::Result<bool, String> {
        // Fetching a fact may run a query, so first try to evaluate the condition without facts.
        let mut result = scope.resolve(&self.expression);
        if result.is_err() && !self.facts.is_empty() {
            let mut scope = scope.new_inner_scope();
            scope.add_variable_from_value("facts", variables::fetch_facts(&self.facts, event));
            result = scope.resolve(&self.expression);
        }
        match result {
            Ok(Value::Bool(value)) => Ok(value),
            Ok(other) => Err(format!("the result has type {}, not bool", other.type_of())),
            Err(error) => Err(self.describe_error(error)),
        }
    }

    /// Whether the condition is true for every value of the variables that `scope` lacks. Reading
    /// one is an error, which `&&` and `||` ignore only if their other operand decides the result.
    pub fn is_always_true(&self, scope: &Context) -> bool {
        matches!(scope.resolve(&self.expression), Ok(Value::Bool(true)))
    }

    fn describe_error(&self, error: ExecutionError) -> String {
        match error {
            ExecutionError::NoSuchKey(key) if self.fields.contains(&*key) => {
                format!("`{key}` is missing")
            }
            ExecutionError::NoSuchKey(_) | ExecutionError::IndexOutOfBounds(_) => {
                "a map key or list index is missing".into()
            }
            ExecutionError::NoSuchOverload(overload) => {
                let function = overload.function().trim_matches(['_', '@']);
                let argument_types = overload.argument_types().join(" and ");
                format!("`{function}` has no overload for {argument_types}")
            }
            ExecutionError::ValuesNotComparable(left, right)
            | ExecutionError::UnsupportedBinaryOperator(_, left, right) => {
                format!(
                    "operands have incompatible types {} and {}",
                    left.type_of(),
                    right.type_of()
                )
            }
            _ => "an operand has the wrong type or is out of range".into(),
        }
    }
}
