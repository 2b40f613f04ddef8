//! What a logical expression means for one document: no columns, no kernels, nothing prepared and nothing kept.

use aggrow_functions::Context;
use aggrow_plan::{Call, Expr, Loop, LoopKind, Variable};
use aggrow_value::{Arena, Code, Collation, Name, Result, Value, error};

#[derive(Clone)]
pub struct Reference<'a> {
    pub arena: &'a Arena,
    pub collation: &'a Collation,
    pub variables: Vec<(Variable, Value<'a>)>,
}

impl<'a> Reference<'a> {
    pub fn evaluate(&self, expr: &'a Expr) -> Result<Value<'a>> {
        Ok(match expr {
            Expr::Constant(constant) => constant.get(),
            Expr::Path(variable, path) => {
                let (_, value) = self
                    .variables
                    .iter()
                    .rfind(|(bound, _)| bound == variable)
                    .unwrap();
                self.follow(*value, path)
            }
            Expr::Object(fields) => {
                let fields = fields
                    .iter()
                    .map(|(name, child)| Ok((&**name, self.evaluate(child)?)));
                Value::object(self.arena, fields.collect::<Result<Vec<_>>>()?)
            }
            Expr::Array(items) => {
                let items = items.iter().map(|item| Ok(self.evaluate(item)?.or_null()));
                Value::array(self.arena, items.collect::<Result<Vec<_>>>()?)
            }
            Expr::Call(call) => self.call(call)?,
            Expr::And(operands) | Expr::Or(operands) => {
                let decisive = matches!(expr, Expr::Or(_));
                for operand in operands {
                    if self.evaluate(operand)?.is_truthy() == decisive {
                        return Ok(Value::Bool(decisive));
                    }
                }
                Value::Bool(!decisive)
            }
            Expr::IfNull(operands) => {
                let mut value = Value::Null;
                for operand in operands {
                    if value.is_nullish() {
                        value = self.evaluate(operand)?;
                    }
                }
                value
            }
            Expr::Switch(switch) => {
                for (case, then) in &switch.branches {
                    if self.evaluate(case)?.is_truthy() {
                        return self.evaluate(then);
                    }
                }
                self.evaluate(
                    switch
                        .default
                        .as_ref()
                        .ok_or_else(|| error!(Code(40066), "no branch"))?,
                )?
            }
            Expr::Let(bindings, body) => {
                let mut inner = self.clone();
                for (variable, value) in bindings {
                    inner.variables.push((*variable, self.evaluate(value)?));
                }
                inner.evaluate(body)?
            }
            Expr::Loop(each) => self.each(each)?,
        })
    }

    fn follow(&self, value: Value<'a>, path: &[Name]) -> Value<'a> {
        match (value, path) {
            (_, []) => value,
            (Value::Array(items), _) => {
                let objects = items.iter().filter(|item| item.as_object().is_some());
                let found = objects.map(|&item| self.follow(item, path));
                Value::array(self.arena, found.filter(|value| !value.is_missing()))
            }
            (_, [name, rest @ ..]) => self.follow(value.get(name), rest),
        }
    }

    fn call(&self, call: &'a Call) -> Result<Value<'a>> {
        let mut arguments: Vec<Value<'a>> = Vec::new();
        let mut deferred = Vec::new();
        for (index, argument) in call.arguments.iter().enumerate() {
            let has_ended = call.function.stops_at_null && arguments.iter().any(Value::is_nullish);
            if call.function.is_fallback(index) && call.omitted >> index & 1 == 0 {
                // No document has a timestamp, so one can stand for the argument until it is returned.
                arguments.push(Value::Timestamp(index as u64));
                deferred.push(index);
            } else if has_ended {
                arguments.push(Value::Null);
            } else {
                arguments.push(self.evaluate(argument)?);
            }
        }
        let context = Context {
            omitted: call.omitted,
            ..Context::new(call.function, self.arena, self.collation)
        };
        let result = (call.function.evaluate)(&context, &arguments)?;
        match deferred
            .into_iter()
            .find(|&index| arguments[index] == result)
        {
            Some(index) => self.evaluate(&call.arguments[index]),
            None => Ok(result),
        }
    }

    fn each(&self, each: &'a Loop) -> Result<Value<'a>> {
        let items = match (self.evaluate(&each.input)?, &each.kind) {
            (Value::Array(items), _) => items,
            (input, _) if input.is_nullish() => return Ok(Value::Null),
            (_, LoopKind::Map) => return Err(error!(Code(16883), "no array")),
            (_, LoopKind::Filter { .. }) => return Err(error!(Code(28651), "no array")),
            (_, LoopKind::Reduce { .. }) => return Err(error!(Code(40080), "no array")),
        };
        let mut running = match &each.kind {
            LoopKind::Reduce { initial, .. } => self.evaluate(initial)?,
            _ => Value::Null,
        };
        let mut results = Vec::new();
        for (index, &item) in items.iter().enumerate() {
            let mut inner = self.clone();
            inner
                .variables
                .extend([(each.item, item), (each.index, Value::Int(index as i32))]);
            match &each.kind {
                LoopKind::Map => results.push(inner.evaluate(&each.body)?.or_null()),
                LoopKind::Filter { limit: Some(limit) }
                    if self.evaluate(limit)? == Value::Int(results.len() as i32) =>
                {
                    break;
                }
                LoopKind::Filter { .. } => {
                    results.extend(inner.evaluate(&each.body)?.is_truthy().then_some(item))
                }
                LoopKind::Reduce { value, .. } => {
                    inner.variables.push((*value, running));
                    running = inner.evaluate(&each.body)?;
                }
            }
        }
        Ok(match each.kind {
            LoopKind::Reduce { .. } => running,
            _ => Value::array(self.arena, results),
        })
    }
}
