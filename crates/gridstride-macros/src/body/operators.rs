//! Operators, casts and subscripts. Each becomes a call into `gridstride_lang::op`, so
//! that it means the same in every build profile and a fault knows its line.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};

use syn::spanned::Spanned;
use syn::{BinOp, Expr, ExprBinary, ExprIndex, RangeLimits, Result, Type, UnOp};

use super::{Recorder, is_number, line, refuse, site};
use crate::private;

/// The IR's name for an operator, and whether the operator also assigns.
fn classify(op: &BinOp) -> Option<(&'static str, bool)> {
    Some(match op {
        BinOp::Add(_) => ("Add", false),
        BinOp::Sub(_) => ("Sub", false),
        BinOp::Mul(_) => ("Mul", false),
        BinOp::Div(_) => ("Div", false),
        BinOp::Rem(_) => ("Rem", false),
        BinOp::BitAnd(_) => ("And", false),
        BinOp::BitOr(_) => ("Or", false),
        BinOp::BitXor(_) => ("Xor", false),
        BinOp::Shl(_) => ("Shl", false),
        BinOp::Shr(_) => ("Shr", false),
        BinOp::Eq(_) => ("Eq", false),
        BinOp::Ne(_) => ("Ne", false),
        BinOp::Lt(_) => ("Lt", false),
        BinOp::Le(_) => ("Le", false),
        BinOp::Gt(_) => ("Gt", false),
        BinOp::Ge(_) => ("Ge", false),
        BinOp::AddAssign(_) => ("Add", true),
        BinOp::SubAssign(_) => ("Sub", true),
        BinOp::MulAssign(_) => ("Mul", true),
        BinOp::DivAssign(_) => ("Div", true),
        BinOp::RemAssign(_) => ("Rem", true),
        BinOp::BitAndAssign(_) => ("And", true),
        BinOp::BitOrAssign(_) => ("Or", true),
        BinOp::BitXorAssign(_) => ("Xor", true),
        BinOp::ShlAssign(_) => ("Shl", true),
        BinOp::ShrAssign(_) => ("Shr", true),
        _ => return None,
    })
}

/// The path of the function that computes the operator `name` natively.
fn native(name: &str, span: Span) -> TokenStream {
    let (private, function) = (private(span), Ident::new(&name.to_lowercase(), span));
    quote_spanned!(span=> #private::op::#function)
}

fn is_primitive(ty: &Type) -> bool {
    const PRIMITIVES: [&str; 12] =
        ["i8", "i16", "i32", "i64", "isize", "u8", "u16", "u32", "u64", "usize", "f32", "f64"];
    matches!(ty, Type::Path(ty) if PRIMITIVES.iter().any(|name| ty.path.is_ident(name)))
}

/// Holds the right side of an assignment, which is evaluated first.
fn value_name(value: &Expr) -> Ident {
    Ident::new("value", Span::mixed_site().located_at(value.span()))
}

/// Refuses the patterns other than tuples that Rust allows left of `=`.
fn check_assignee(target: &Expr) -> Result<()> {
    match target {
        Expr::Tuple(tuple) => tuple.elems.iter().try_for_each(check_assignee),
        Expr::Paren(inner) => check_assignee(&inner.expr),
        Expr::Group(inner) => check_assignee(&inner.expr),
        Expr::Array(_) | Expr::Struct(_) | Expr::Call(_) => {
            refuse(target, "a kernel assigns to a place, or to a tuple of places")
        }
        _ => Ok(()),
    }
}

fn is_subscript(target: &Expr) -> bool {
    matches!(target, Expr::Index(_))
}

/// Whether `target` may be a cell, which is updated through a shared reference.
fn may_be_cell(target: &Expr) -> bool {
    is_subscript(target) || matches!(target, Expr::Unary(it) if matches!(it.op, UnOp::Deref(_)))
}

/// Moves the index of `variable[index]` into a `let`, which it returns. Our subscripts borrow the
/// variable first, unlike Rust's own, and would refuse `x[x.len() - 1] = 0`.
fn hoist_index(target: &mut Expr) -> Option<TokenStream> {
    let Expr::Index(ExprIndex { expr, index, .. }) = target else { return None };
    let mut base = &**expr;
    while let Expr::Field(field) = base {
        base = &field.base;
    }
    matches!(base, Expr::Path(_)).then(|| {
        let name = Ident::new("index", Span::mixed_site().located_at(index.span()));
        let value = std::mem::replace(&mut **index, Expr::Verbatim(quote!(#name)));
        quote!(let #name = #value;)
    })
}

impl Recorder {
    pub(super) fn operator(&mut self, expr: &mut Expr) -> Result<TokenStream> {
        let span = expr.span();
        match expr {
            Expr::Unary(unary) => {
                let operand = self.expr(&mut unary.expr)?;
                let name = match unary.op {
                    UnOp::Deref(_) => return Ok(quote!(Node::Deref(&#operand))),
                    UnOp::Neg(_) => "Neg",
                    _ => "Not",
                };
                let (function, value) = (native(name, unary.op.span()), &unary.expr);
                *expr = Expr::Verbatim(quote_spanned!(span=> #function(#value)));
                let (op, line) = (Ident::new(name, span), line(span));
                Ok(quote!(Node::Op(Op::#op, &[#operand], #line)))
            }
            Expr::Binary(binary) => {
                let (native, node) = self.binary(binary)?;
                *expr = native;
                Ok(node)
            }
            Expr::Assign(assign) => {
                check_assignee(&assign.left)?;
                let (is_variable, place) =
                    (matches!(*assign.left, Expr::Path(_)), self.expr(&mut assign.left)?);
                let variable = self.mentioned.last().copied().filter(|_| is_variable);
                let value = self.expr(&mut assign.right)?;
                variable.into_iter().for_each(|it| self.captures.note_assignment(it));
                if is_subscript(&assign.left) {
                    let index = hoist_index(&mut assign.left);
                    let (left, right, name) =
                        (&assign.left, &assign.right, value_name(&assign.right));
                    let native = quote_spanned!(span=> {
                        let #name = #right;
                        #index
                        #left.assign_in_kernel(#name);
                    });
                    *expr = Expr::Verbatim(native);
                }
                Ok(quote!(Node::Assign(&#place, &#value)))
            }
            // The cast gives the literal its type, as in `5_000_000_000 as u64`: keep them together.
            Expr::Cast(cast) if is_number(&cast.expr) && is_primitive(&cast.ty) => {
                Ok(self.constant(expr))
            }
            Expr::Cast(cast) => {
                let operand = self.expr(&mut cast.expr)?;
                let (slot, witness) = self.slot(quote!(scalar_type()));
                let (private, value, ty) = (private(span), &cast.expr, &cast.ty);
                let cast = quote_spanned!(span=> #private::op::cast::<_, #ty>(#value));
                *expr =
                    Expr::Verbatim(quote_spanned!(span=> #private::Witness::of(#witness, #cast)));
                Ok(quote!(Node::Cast(&#operand, #slot)))
            }
            Expr::Index(index) => self.subscript(index),
            _ => unreachable!("`expr` sends only operators here"),
        }
    }

    fn binary(&mut self, binary: &mut ExprBinary) -> Result<(Expr, TokenStream)> {
        let (a, b) = (self.expr(&mut binary.left)?, self.expr(&mut binary.right)?);
        let ExprBinary { left, op, right, .. } = binary;
        let Some((name, assigns)) = classify(op) else {
            let node = match op {
                BinOp::And(_) => quote!(Node::If(&#a, &#b, &Node::Bool(false))),
                _ => quote!(Node::If(&#a, &Node::Bool(true), &#b)),
            };
            return Ok((Expr::Binary(binary.clone()), node));
        };

        let span = op.span();
        let (function, op, line) = (native(name, span), Ident::new(name, span), line(span));
        let site = matches!(name, "Div" | "Rem").then(|| site(span));
        Ok(if assigns {
            let (value, index) = (value_name(right), hoist_index(left));
            let place = Ident::new("place", Span::mixed_site().located_at(left.span()));
            let update = if may_be_cell(left) {
                let private = private(span);
                let call = quote_spanned!(span=> #function(#place, #value, #site));
                // With the user's span, clippy would blame them for a needless closure.
                let apply = quote!(|#place, #value| #call);
                let op = quote!(#private::tree::Op::#op);
                quote_spanned!(span=> (#left).update_in_kernel(#op, #value, #[inline(always)] #apply);)
            } else {
                quote_spanned!(span=>
                    let #place = &mut #left;
                    *#place = #function(*#place, #value, #site);
                )
            };
            let native = quote_spanned!(span=> { let #value = #right; #index #update });
            (Expr::Verbatim(native), quote!(Node::Update(Op::#op, &#a, &#b, #line)))
        } else {
            let native = quote_spanned!(span=> #function(#left, #right, #site));
            (Expr::Verbatim(native), quote!(Node::Op(Op::#op, &[#a, #b], #line)))
        })
    }

    fn subscript(&mut self, subscript: &mut ExprIndex) -> Result<TokenStream> {
        let base = self.expr(&mut subscript.expr)?;
        let index = &mut *subscript.index;
        let span = index.span();
        let (private, site, line) = (private(span), site(span), line(span));
        let Expr::Range(range) = index else {
            let position = self.expr(index)?;
            *index = Expr::Verbatim(quote_spanned!(span=> #private::op::At(#index, #site)));
            return Ok(quote!(Node::Index(&#base, &#position, #line)));
        };
        if let RangeLimits::Closed(limits) = range.limits {
            return refuse(limits, "a kernel slices with half-open ranges: write `a..b + 1`");
        }
        let mut bound = |bound: &mut Option<Box<Expr>>| -> Result<_> {
            let option = quote!(::core::option::Option);
            let Some(bound) = bound else {
                return Ok((quote!(#option::None), quote!(#option::None)));
            };
            let node = self.expr(bound)?;
            Ok((quote!(#option::Some(#bound)), quote!(#option::Some(&#node))))
        };
        let ((start, start_node), (end, end_node)) =
            (bound(&mut range.start)?, bound(&mut range.end)?);
        *index = Expr::Verbatim(quote_spanned!(span=> #private::op::Part(#start, #end, #site)));
        Ok(quote!(Node::Slice { base: &#base, start: #start_node, end: #end_node, line: #line }))
    }
}
