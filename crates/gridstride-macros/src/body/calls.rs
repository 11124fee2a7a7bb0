//! Calls and closures.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{Expr, ExprClosure, ExprPath, PathSegment, Result, parse_quote};

use super::{Recorder, line, refuse, tuple_node};
use crate::function::{free_twin_name, twin_name};
use crate::private;

/// Goes by Rust's naming conventions, since a macro cannot resolve a path.
fn names_a_type(segment: &PathSegment) -> bool {
    let name = segment.ident.to_string();
    let digits = name.trim_start_matches(['i', 'u', 'f', 'b']);
    name.starts_with(char::is_uppercase) || matches!(digits, "8" | "16" | "32" | "64" | "size")
}

/// Makes the path of a function name its twin.
fn point_at_twin(function: &mut ExprPath) {
    let segments = &mut function.path.segments;
    let is_associated =
        function.qself.is_some() || segments.iter().rev().nth(1).is_some_and(names_a_type);
    let last = segments.last_mut().expect("a path has a segment");
    if is_associated {
        last.ident = twin_name(&last.ident);
    } else {
        let arguments = std::mem::take(&mut last.arguments);
        let ident = free_twin_name(&last.ident);
        segments.push(PathSegment { ident, arguments });
    }
}

impl Recorder {
    pub(super) fn call(&mut self, expr: &mut Expr) -> Result<TokenStream> {
        match expr {
            Expr::MethodCall(call) => {
                let receiver = self.expr(&mut call.receiver)?;
                let args = self.arguments(&mut call.args)?;
                let span = call.method.span();
                call.method = twin_name(&call.method);
                let (slot, line) = (self.callee(expr, span), line(span));
                Ok(quote!(Node::Method(#slot, &[#receiver, #(#args),*], #line)))
            }
            Expr::Call(call) => {
                let closure = self.variable(&mut call.func)?;
                let args = self.arguments(&mut call.args)?;
                if let Some(closure) = closure {
                    return Ok(quote!(Node::Apply(&#closure, &[#(#args),*])));
                }
                let Expr::Path(function) = &mut *call.func else {
                    return refuse(
                        &call.func,
                        "a kernel calls a function or a closure by its name",
                    );
                };
                let last = function.path.segments.last().expect("a path has a segment");
                if last.ident.to_string().starts_with(char::is_uppercase) {
                    return Ok(tuple_node(&args));
                }
                let span = last.ident.span();
                point_at_twin(function);
                let (slot, line) = (self.callee(expr, span), line(span));
                Ok(quote!(Node::Call(#slot, &[#(#args),*], #line)))
            }
            Expr::Closure(closure) => {
                let node = self.closure(closure)?;
                // Stable Rust takes an attribute on a closure only where that is an argument.
                *expr = Expr::Verbatim(quote!(::core::convert::identity(#closure)));
                Ok(node)
            }
            _ => unreachable!("`expr` sends only calls and closures here"),
        }
    }

    fn arguments<'a>(
        &mut self,
        args: impl IntoIterator<Item = &'a mut Expr>,
    ) -> Result<Vec<TokenStream>> {
        let node = |arg: &mut Expr| match arg {
            Expr::Closure(closure) => self.closure(closure),
            _ => self.expr(arg),
        };
        args.into_iter().map(node).collect()
    }

    /// Runs the call of a twin in `expr`, and returns the slot that tells which function it is.
    ///
    /// The call's type mentions the lifetimes of its arguments. The witness is therefore tied to
    /// it in dead code, which the type checker sees and the borrow checker does not.
    fn callee(&mut self, expr: &mut Expr, span: Span) -> usize {
        let (slot, witness) = self.slot(quote!(callee()));
        let (ours, theirs) = (private(Span::call_site()), private(span));
        let tied = quote!(if false { loop {}; #witness } else { #ours::Witness::new() });
        *expr = Expr::Verbatim(quote_spanned!(span=> #theirs::Witness::run(#tied, #expr)));
        slot
    }

    fn closure(&mut self, closure: &mut ExprClosure) -> Result<TokenStream> {
        // A closure left out of line would lose its caller's vector instructions.
        closure.attrs.push(parse_quote!(#[inline(always)]));
        let was_in_closure = std::mem::replace(&mut self.in_closure, true);
        let (outer_loops, first_mention) = (std::mem::take(&mut self.loops), self.mentioned.len());
        let (params, body) = self.scoped(|this| -> Result<_> {
            Ok((this.patterns(&closure.inputs)?, this.expr(&mut closure.body)?))
        })?;
        (self.in_closure, self.loops) = (was_in_closure, outer_loops);

        let mentioned = &self.mentioned[first_mention..];
        let is_moved = |position: &usize| closure.capture.is_some() && mentioned.contains(position);
        let moved = (0..self.locals.len()).filter(is_moved);
        Ok(quote!(Node::Closure { params: #params, body: &#body, moved: &[#(#moved),*] }))
    }
}
