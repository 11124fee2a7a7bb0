//! Branches, loops and jumps.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Attribute, Expr, ExprRange, Label, Lifetime, LitInt, Meta, RangeLimits, Result};

use super::{Recorder, line, refuse, return_label};
use crate::private;

/// Takes `#[unroll]` or `#[unroll(copies)]` off a loop, and returns what it asks for.
fn take_unroll(attributes: &mut Vec<Attribute>) -> Result<TokenStream> {
    let Some(attribute) = attributes.extract_if(.., |it| it.path().is_ident("unroll")).last()
    else {
        return Ok(quote!(Unroll::Unsaid));
    };
    if let Meta::Path(_) = attribute.meta {
        return Ok(quote!(Unroll::Fully));
    }
    match attribute.parse_args::<LitInt>().and_then(|copies| copies.base10_parse::<u32>()) {
        Ok(copies @ 1..=1024) => Ok(quote!(Unroll::Times(#copies))),
        _ => refuse(attribute, "write `#[unroll]`, or a number of copies as in `#[unroll(4)]`"),
    }
}

impl Recorder {
    pub(super) fn control(&mut self, expr: &mut Expr) -> Result<TokenStream> {
        match expr {
            Expr::If(branch) => {
                let condition = self.expr(&mut branch.cond)?;
                let then = self.block(&mut branch.then_branch)?;
                let otherwise =
                    self.expr_or_unit(branch.else_branch.as_mut().map(|it| &mut it.1))?;
                Ok(quote!(Node::If(&#condition, &#then, &#otherwise)))
            }
            Expr::While(repeat) => self.in_loop(&repeat.label, |this| {
                let (condition, body) =
                    (this.expr(&mut repeat.cond)?, this.block(&mut repeat.body)?);
                Ok(quote!(Node::While(&#condition, &#body)))
            }),
            Expr::Loop(repeat) => {
                let body = self.in_loop(&repeat.label, |this| this.block(&mut repeat.body))?;
                Ok(quote!(Node::While(&Node::Bool(true), &#body)))
            }
            Expr::ForLoop(repeat) => self.scoped(|this| {
                let (span, unroll) = (repeat.expr.span(), take_unroll(&mut repeat.attrs)?);
                let steps = this.expr(&mut repeat.expr)?;
                let pattern = this.pattern(&repeat.pat)?;
                let body = this.in_loop(&repeat.label, |this| this.block(&mut repeat.body))?;
                let (private, range) = (private(span), &repeat.expr);
                *repeat.expr = Expr::Verbatim(quote_spanned!(span=> #private::op::steps(#range)));
                let line = line(span);
                Ok(quote!(Node::For(#pattern, &#steps, &#body, #unroll, #line)))
            }),
            Expr::Range(ExprRange { start: Some(start), end: Some(end), limits, .. }) => {
                let (start, end) = (self.expr(start)?, self.expr(end)?);
                let name = if matches!(limits, RangeLimits::Closed(_)) { "last" } else { "end" };
                Ok(quote!(Node::Record(&[("start", #start), (#name, #end)])))
            }
            Expr::Break(jump) => {
                let depth = self.loop_depth(&jump.label, jump.break_token)?;
                let value = self.expr_or_unit(jump.expr.as_mut())?;
                Ok(quote!(Node::Break(#depth, &#value)))
            }
            Expr::Continue(jump) => {
                let depth = self.loop_depth(&jump.label, jump.continue_token)?;
                Ok(quote!(Node::Continue(#depth)))
            }
            Expr::Return(jump) => {
                let node = self.expr_or_unit(jump.expr.as_mut())?;
                if !self.in_closure {
                    let (span, label, value) = (jump.return_token.span, return_label(), &jump.expr);
                    *expr = Expr::Verbatim(quote_spanned!(span=> break #label #value));
                }
                Ok(quote!(Node::Return(&#node)))
            }
            Expr::Range(range) => refuse(range, "a kernel's ranges have both ends: write `a..b`"),
            Expr::Match(choice) => self.matching(choice),
            Expr::Let(test) => refuse(test.let_token, "a kernel has no `if let`: use `match`"),
            Expr::Try(it) => {
                refuse(it.question_token, "a kernel has no `?`: use `assert!` or `return`")
            }
            Expr::Block(it) => {
                refuse(&it.label, "a kernel labels loops only: use `loop` and `break`")
            }
            _ => refuse(expr, "this is outside the kernel language: see docs/kernels.md"),
        }
    }

    fn in_loop(
        &mut self,
        label: &Option<Label>,
        walk: impl FnOnce(&mut Self) -> Result<TokenStream>,
    ) -> Result<TokenStream> {
        self.loops.push(label.as_ref().map(|label| label.name.clone()));
        let node = walk(self);
        self.loops.pop();
        node
    }

    /// How many loops lie between a jump and the loop that it means.
    fn loop_depth(&self, label: &Option<Lifetime>, keyword: impl ToTokens) -> Result<usize> {
        match self.loops.iter().rev().position(|name| label.is_none() || name == label) {
            Some(depth) => Ok(depth),
            None => refuse(keyword, "this must stand in the body of its loop"),
        }
    }
}
