//! `match`. Natively it stays as it is, so rustc checks that it is exhaustive; the tree gets a chain
//! of `if`s.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Arm, Expr, ExprMatch, Pat, RangeLimits, Result};

use super::{Recorder, line, refuse};
use crate::{hygienic, private};

/// The value that is matched.
struct Subject {
    /// Reads it.
    node: TokenStream,
    /// Has its type, which is that of every constant in a pattern.
    witness: Ident,
}

fn both(a: TokenStream, b: TokenStream) -> TokenStream {
    quote!(Node::If(&#a, &#b, &Node::Bool(false)))
}

/// Goes by Rust's naming conventions, since a macro cannot resolve a name.
fn binding(pattern: &Pat) -> Option<&syn::PatIdent> {
    let Pat::Ident(binding) = pattern else { return None };
    (!binding.ident.to_string().starts_with(char::is_uppercase)).then_some(binding)
}

impl Recorder {
    pub(super) fn matching(&mut self, choice: &mut ExprMatch) -> Result<TokenStream> {
        let (span, value) = (choice.expr.span(), self.expr(&mut choice.expr)?);
        let (private, witness, native) = (private(span), self.witness(), &choice.expr);
        let native = quote_spanned!(span=> *#private::Witness::of_place(#witness, &#native));
        *choice.expr = Expr::Verbatim(native);

        let arms = self.scoped(|this| {
            let position = this.locals.len();
            this.locals.push(hygienic("__matched"));
            let subject = Subject { node: quote!(Node::Variable(#position)), witness };
            choice.arms.iter_mut().map(|arm| this.arm(arm, &subject)).collect::<Result<Vec<_>>>()
        })?;
        // What gets as far as the last arm without a guard must match it.
        let mut arms = arms.into_iter().rev().skip_while(|(_, is_guarded, _)| *is_guarded);
        let Some((.., last)) = arms.next() else {
            return refuse(choice.match_token, "this `match` needs an arm without a guard");
        };
        let chain =
            arms.fold(last, |rest, (test, _, body)| quote!(Node::If(&#test, &#body, &#rest)));
        let keep = quote!(Node::Let(Pattern::Bind { name: "matched", mutable: false }, &#value));
        Ok(quote!(Node::Block(&[#keep, #chain])))
    }

    /// The arm's test, whether that has a guard, and its body.
    fn arm(
        &mut self,
        arm: &mut Arm,
        subject: &Subject,
    ) -> Result<(TokenStream, bool, TokenStream)> {
        let (pattern, guard) = match &mut arm.pat {
            Pat::Guard(guarded) => (&*guarded.pat, Some(&mut guarded.guard)),
            plain => (&*plain, None),
        };
        let (name, test) = match binding(pattern) {
            Some(bound) => {
                let test = bound.subpat.as_ref().map(|(_, inner)| self.test(inner, subject));
                let name = syn::PatIdent { subpat: None, ..bound.clone() };
                (Some(Pat::Ident(name)), test.unwrap_or(Ok(quote!(Node::Bool(true))))?)
            }
            None => (None, self.test(pattern, subject)?),
        };
        let mut with_name = |expr: &mut Expr| {
            self.scoped(|this| -> Result<_> {
                let Some(name) = &name else { return this.expr(expr) };
                let (name, value) = (this.pattern(name)?, &subject.node);
                let node = this.expr(expr)?;
                Ok(quote!(Node::Block(&[Node::Let(#name, &#value), #node])))
            })
        };
        let is_guarded = guard.is_some();
        let test = match guard {
            Some(guard) => both(test, with_name(guard)?),
            None => test,
        };
        Ok((test, is_guarded, with_name(&mut arm.body)?))
    }

    /// The node that tells whether the subject matches `pattern`, which binds nothing.
    fn test(&mut self, pattern: &Pat, subject: &Subject) -> Result<TokenStream> {
        let mut compare = |op: TokenStream, constant: &dyn ToTokens| {
            let (span, value) = (constant.span(), &subject.node);
            let slot = self.slot_of(&subject.witness, quote_spanned!(span=> constant(#constant)));
            let line = line(span);
            quote!(Node::Op(Op::#op, &[#value, Node::Constant(#slot)], #line))
        };
        match pattern {
            Pat::Wild(_) => Ok(quote!(Node::Bool(true))),
            Pat::Lit(_) | Pat::Path(_) => Ok(compare(quote!(Eq), pattern)),
            Pat::Ident(_) if binding(pattern).is_none() => Ok(compare(quote!(Eq), pattern)),
            Pat::Range(range) => {
                let is_closed = matches!(range.limits, RangeLimits::Closed(_));
                let below = if is_closed { quote!(Le) } else { quote!(Lt) };
                let bounds = [(quote!(Ge), &range.start), (below, &range.end)].into_iter();
                let tests = bounds.filter_map(|(op, bound)| Some(compare(op, bound.as_ref()?)));
                Ok(tests.reduce(both).expect("a range pattern has a bound"))
            }
            Pat::Paren(inner) => self.test(&inner.pat, subject),
            Pat::Or(choices) => {
                choices.cases.iter().try_rfold(quote!(Node::Bool(false)), |rest, case| {
                    let test = self.test(case, subject)?;
                    Ok(quote!(Node::If(&#test, &Node::Bool(true), &#rest)))
                })
            }
            _ => refuse(pattern, "a kernel matches on literals, constants, ranges and plain enums"),
        }
    }
}
