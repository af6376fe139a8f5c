//! Rewrites Rust files so that each holds all of its mutants behind run-time switches, and one build serves for all.
//! Prints a line for each mutant: its number, file, line, and a description that does not depend on the line.
//!
//! | Code | Mutants |
//! |---|---|
//! | A condition, or an operand of `&&`, `||` or `!` | Always true. Always false. |
//! | `<`, `<=`, `>`, `>=` | The other of strict and loose. |
//! | `max`, `min` | The other. |
//! | A statement that ends in `?` | Left out. |
//! | The result of a function that returns `Verdict` | `Ok(())`. |
//! | A pattern in `matches!`, or in a `match` that ends in `_` | Never matches. |

use std::{env, fs};

use quote::ToTokens;
use syn::parse::ParseStream;
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{
    Arm, BinOp, Block, Expr, Lit, Pat, ReturnType, Signature, Stmt, Token, UnOp, parse_quote,
};

/// Methods whose closure is a condition, and methods whose first argument is.
const TAKE_PREDICATE: &[&str] = &["all", "any", "filter", "is_none_or", "is_ok_and", "is_some_and"];
const TAKE_CONDITION: &[&str] = &["refuse_if"];

#[derive(Default)]
struct Mutator {
    file: String,
    function: String,
    /// The name of the function's result type. It is empty in a closure.
    result: String,
    count: usize,
}

fn source(code: &impl Spanned) -> String {
    code.span().source_text().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")
}

fn alternatives(pattern: &Pat) -> Vec<Pat> {
    match pattern {
        Pat::Or(or) => or.cases.iter().cloned().collect(),
        other => vec![other.clone()],
    }
}

/// The arguments of `matches!`.
fn parse_matches(input: ParseStream) -> syn::Result<(Expr, Pat, Option<Expr>)> {
    let (value, _): (Expr, Token![,]) = (input.parse()?, input.parse()?);
    let pattern = Pat::parse_multi_with_leading_vert(input)?;
    let guard = input.parse::<Option<Token![if]>>()?.map(|_| input.parse()).transpose()?;
    input.parse::<Option<Token![,]>>()?;
    Ok((value, pattern, guard))
}

impl Mutator {
    /// Announces a mutant, and gives the expression that is true when it is switched on.
    fn switch(&mut self, code: &impl Spanned, change: &str) -> Expr {
        self.count += 1;
        let Self { file, function, count, .. } = &*self;
        let line = code.span().start().line;
        println!("{count}\t{file}\t{line}\t{function}: `{}` {change}", source(code));
        parse_quote!(crate::mutant(#count))
    }

    fn function(&mut self, signature: &Signature, body: &mut Block) {
        if signature.constness.is_some() {
            return;
        }
        self.function = signature.ident.to_string();
        self.result = match &signature.output {
            ReturnType::Type(_, result) => source(result),
            ReturnType::Default => String::new(),
        };
        self.block_with(body, Self::returned);
    }

    /// Visits a block, and applies `last` to its value.
    fn block_with(&mut self, block: &mut Block, last: fn(&mut Self, &mut Expr)) {
        let length = block.stmts.len();
        for (index, statement) in block.stmts.iter_mut().enumerate() {
            match statement {
                Stmt::Expr(value, None) if index + 1 == length => last(self, value),
                other => self.visit_stmt_mut(other),
            }
        }
    }

    /// Applies `each` to the branches of an expression, and says whether it has any.
    fn branches(&mut self, expr: &mut Expr, each: fn(&mut Self, &mut Expr)) -> bool {
        match expr {
            Expr::Block(block) => self.block_with(&mut block.block, each),
            Expr::If(choice) => {
                self.condition(&mut choice.cond);
                self.block_with(&mut choice.then_branch, each);
                if let Some((_, other)) = &mut choice.else_branch {
                    each(self, other);
                }
            }
            Expr::Match(choice) => {
                self.visit_expr_mut(&mut choice.expr);
                for arm in &mut choice.arms {
                    if let Some((_, guard)) = &mut arm.guard {
                        self.condition(guard);
                    }
                    each(self, &mut arm.body);
                    arm.comma = Some(Default::default());
                }
                if let Some(last @ Arm { pat: Pat::Wild(_), .. }) = choice.arms.last().cloned() {
                    choice.arms.pop();
                    choice.arms = choice.arms.iter().flat_map(|arm| self.split(arm)).collect();
                    choice.arms.push(last);
                }
            }
            _ => return false,
        }
        true
    }

    /// An arm for each alternative, which a mutant can disable.
    fn split(&mut self, arm: &Arm) -> Vec<Arm> {
        let body = &arm.body;
        let guard = arm.guard.as_ref().map_or(parse_quote!(true), |(_, guard)| (**guard).clone());
        let arm_for = |pattern: Pat| {
            if matches!(pattern, Pat::Wild(_)) {
                return arm.clone();
            }
            let off = self.switch(&pattern, "never matches");
            parse_quote!(#pattern if !#off && (#guard) => #body,)
        };
        alternatives(&arm.pat).into_iter().map(arm_for).collect()
    }

    fn returned(&mut self, expr: &mut Expr) {
        if self.branches(expr, Self::returned) {
        } else if self.result == "bool" {
            self.condition(expr);
        } else if self.result == "Verdict" && !matches!(&*source(expr), "Ok(())") {
            let on = self.switch(expr, "becomes Ok");
            self.visit_expr_mut(expr);
            *expr = parse_quote!(if #on { Ok(()) } else { #expr });
        } else {
            self.visit_expr_mut(expr);
        }
    }

    /// For an expression that is known to be a `bool`.
    fn condition(&mut self, expr: &mut Expr) {
        if self.branches(expr, Self::condition) {
            return;
        }
        match expr {
            Expr::Let(binding) => self.visit_expr_mut(&mut binding.expr),
            Expr::Paren(inner) => self.condition(&mut inner.expr),
            Expr::Unary(not) if matches!(not.op, UnOp::Not(_)) => self.condition(&mut not.expr),
            Expr::Binary(both) if matches!(both.op, BinOp::And(_) | BinOp::Or(_)) => {
                self.condition(&mut both.left);
                self.condition(&mut both.right);
            }
            Expr::Lit(literal) if matches!(literal.lit, Lit::Bool(_)) => {
                let on = self.switch(expr, "is inverted");
                *expr = parse_quote!((#expr != #on));
            }
            _ => {
                let (yes, no) = (self.switch(expr, "is true"), self.switch(expr, "is false"));
                self.operation(expr);
                *expr = parse_quote!((#yes || (!#no && (#expr))));
            }
        }
    }

    /// Mutates an expression's own operator, and visits its parts.
    fn operation(&mut self, expr: &mut Expr) {
        let mut other = expr.clone();
        let changed = match &mut other {
            Expr::Binary(comparison) => {
                let operator = match comparison.op {
                    BinOp::Lt(_) => Some(parse_quote!(<=)),
                    BinOp::Le(_) => Some(parse_quote!(<)),
                    BinOp::Gt(_) => Some(parse_quote!(>=)),
                    BinOp::Ge(_) => Some(parse_quote!(>)),
                    _ => None,
                };
                operator.inspect(|new| comparison.op = *new).map(|new| new.to_token_stream())
            }
            Expr::MethodCall(call) if call.method == "max" || call.method == "min" => {
                call.method =
                    if call.method == "max" { parse_quote!(min) } else { parse_quote!(max) };
                Some(call.method.to_token_stream())
            }
            _ => None,
        };
        let on = changed.map(|new| self.switch(expr, &format!("uses {new}")));
        self.parts(expr);
        if let Some(on) = on {
            *expr = parse_quote!((if #on { #other } else { #expr }));
        }
    }

    fn parts(&mut self, expr: &mut Expr) {
        match expr {
            Expr::Macro(call) if call.mac.path.is_ident("matches") => {
                let (value, pattern, mut guard) = call.mac.parse_body_with(parse_matches).unwrap();
                guard.iter_mut().for_each(|guard| self.condition(guard));
                let guard = guard.iter();
                let arm: Arm = parse_quote!(#pattern #(if #guard)* => true,);
                let arms = if matches!(pattern, Pat::Or(_)) { self.split(&arm) } else { vec![arm] };
                *expr = parse_quote!((match #value { #(#arms)* _ => false }));
            }
            Expr::MethodCall(call) => {
                self.visit_expr_mut(&mut call.receiver);
                let name = call.method.to_string();
                for (index, argument) in call.args.iter_mut().enumerate() {
                    match argument {
                        Expr::Closure(test) if TAKE_PREDICATE.contains(&&*name) => {
                            self.condition(&mut test.body)
                        }
                        _ if index == 0 && TAKE_CONDITION.contains(&&*name) => {
                            self.condition(argument)
                        }
                        _ => self.visit_expr_mut(argument),
                    }
                }
            }
            Expr::Closure(closure) => {
                let result = std::mem::take(&mut self.result);
                self.visit_expr_mut(&mut closure.body);
                self.result = result;
            }
            Expr::Return(syn::ExprReturn { expr: Some(value), .. }) => self.returned(value),
            _ => visit_mut::visit_expr_mut(self, expr),
        }
    }
}

impl VisitMut for Mutator {
    fn visit_item_mut(&mut self, item: &mut syn::Item) {
        match item {
            syn::Item::Fn(function) => self.function(&function.sig, &mut function.block),
            syn::Item::Impl(_) | syn::Item::Trait(_) => visit_mut::visit_item_mut(self, item),
            syn::Item::Mod(module) if module.ident != "tests" => {
                visit_mut::visit_item_mut(self, item)
            }
            _ => {}
        }
    }

    fn visit_impl_item_mut(&mut self, item: &mut syn::ImplItem) {
        if let syn::ImplItem::Fn(function) = item {
            self.function(&function.sig, &mut function.block);
        }
    }

    fn visit_stmt_mut(&mut self, statement: &mut Stmt) {
        let Stmt::Expr(check @ Expr::Try(_), Some(_)) = statement else {
            return visit_mut::visit_stmt_mut(self, statement);
        };
        let on = self.switch(check, "is left out");
        self.visit_expr_mut(check);
        *check = parse_quote!(if !#on { #check; });
    }

    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        use BinOp::{And, Eq, Ge, Gt, Le, Lt, Ne, Or};
        let is_condition = match expr {
            Expr::Binary(both) => {
                matches!(both.op, And(_) | Or(_) | Eq(_) | Ne(_) | Lt(_) | Le(_) | Gt(_) | Ge(_))
            }
            Expr::Macro(call) => call.mac.path.is_ident("matches"),
            _ => false,
        };
        if is_condition {
            self.condition(expr);
        } else if !self.branches(expr, Self::visit_expr_mut) {
            self.operation(expr);
        }
    }
}

fn main() {
    let mut mutator = Mutator::default();
    for path in env::args().skip(1) {
        let mut file = syn::parse_file(&fs::read_to_string(&path).unwrap()).unwrap();
        mutator.file = path.clone();
        mutator.visit_file_mut(&mut file);
        fs::write(path, file.to_token_stream().to_string()).unwrap();
    }
}
