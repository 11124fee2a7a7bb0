//! Function bodies. One walk edits the Rust in place, so that it has the kernel language's meaning,
//! and returns the same code as a constant of type `gridstride_lang::tree::Node`.

mod calls;
mod captures;
mod control;
mod macros;
mod matching;
mod operators;
mod patterns;

use proc_macro2::{Group, Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};

use syn::spanned::Spanned;
use syn::{Block, Error, Expr, Lifetime, Lit, Pat, Result, Stmt, UnOp};

use crate::function::Receiver;
use crate::{hygienic, private};

/// A body, ready to be put into its twin.
pub struct Recorded {
    /// Declares what `description` and `block` share.
    pub setup: TokenStream,
    /// An expression of type `Function`.
    pub description: TokenStream,
    /// The body to run.
    pub block: TokenStream,
}

pub fn record(
    params: &[Pat],
    block: &Block,
    receiver: Receiver,
    tracks_caller: bool,
) -> Result<Recorded> {
    refuse_cfg(block.to_token_stream())?;
    let mut recorder = Recorder { tracks_caller, ..Recorder::default() };
    let params = recorder.patterns(params)?;
    let mut block = block.clone();
    let body = recorder.block(&mut block)?;

    let private = private(Span::call_site());
    let (slots, witnesses) = (&recorder.slots, &recorder.witnesses);
    Ok(Recorded {
        setup: quote! {
            #[allow(unused_imports)]
            use #private::methods::*;
            #(let #witnesses = #private::Witness::new();)*
        },
        description: quote!(#private::Function::recorded(
            #receiver,
            {
                #[allow(unused_imports)]
                use #private::tree::*;
                #[allow(unused_variables)]
                static TREE: Tree = Tree {
                    file: ::core::file!(),
                    params: #params,
                    body: #body,
                    tracks_caller: #tracks_caller,
                };
                &TREE
            },
            ::std::vec::Vec::from([#(#slots),*]),
        )),
        block: block.into_token_stream(),
    })
}

/// A macro runs before `#[cfg]` is applied, so the tree would keep what rustc then drops.
fn refuse_cfg(tokens: TokenStream) -> Result<()> {
    let mut follows_hash = false;
    for token in tokens {
        if let TokenTree::Group(group) = &token {
            let first = group.stream().into_iter().next();
            if follows_hash && matches!(first, Some(TokenTree::Ident(name)) if name == "cfg") {
                return refuse(group, "a kernel has no `#[cfg]`: write `if const { cfg!(..) }`");
            }
            refuse_cfg(group.stream())?;
        }
        follows_hash = matches!(token, TokenTree::Punct(punct) if punct.as_char() == '#');
    }
    Ok(())
}

/// The label of the block that holds a body. `return` breaks out of it.
pub fn return_label() -> Lifetime {
    Lifetime::new("'device_function", Span::mixed_site())
}

/// What stands for `self` in a body, which is a closure and so has no receiver.
pub fn self_name(span: Span) -> Ident {
    Ident::new("_self", span)
}

/// Replaces `self` throughout the body of a built-in function.
pub fn rename_self(tokens: TokenStream) -> TokenStream {
    let rename = |token| match token {
        TokenTree::Ident(name) if name == "self" => self_name(name.span()).into(),
        TokenTree::Group(group) => {
            let mut renamed = Group::new(group.delimiter(), rename_self(group.stream()));
            renamed.set_span(group.span());
            renamed.into()
        }
        other => other,
    };
    tokens.into_iter().map(rename).collect()
}

fn line(span: Span) -> u32 {
    span.unwrap().line() as u32
}

/// A `&'static Site` for the line of `span`.
fn site(span: Span) -> TokenStream {
    let (private, line) = (private(span), line(span));
    quote_spanned!(span=> &#private::Site { file: ::core::file!(), line: #line })
}

fn refuse<T>(tokens: impl ToTokens, message: &str) -> Result<T> {
    Err(Error::new_spanned(tokens, message))
}

fn is_number(expr: &Expr) -> bool {
    match expr {
        Expr::Lit(literal) => matches!(literal.lit, Lit::Int(_) | Lit::Float(_)),
        Expr::Unary(unary) => matches!(unary.op, UnOp::Neg(_)) && is_number(&unary.expr),
        Expr::Paren(inner) => is_number(&inner.expr),
        Expr::Group(inner) => is_number(&inner.expr),
        _ => false,
    }
}

#[derive(Default)]
struct Recorder {
    /// The variables in scope, in the order of their binding. The tree names them by position.
    locals: Vec<Ident>,
    /// The positions that have been mentioned so far.
    mentioned: Vec<usize>,
    captures: captures::Captures,
    witnesses: Vec<Ident>,
    /// Expressions of type `Slot`, which the witnesses make.
    slots: Vec<TokenStream>,
    /// The labels of the enclosing loops, innermost last.
    loops: Vec<Option<Lifetime>>,
    in_closure: bool,
    tracks_caller: bool,
}

impl Recorder {
    /// Adds a witness, whose type rustc is to infer from the body.
    fn witness(&mut self) -> Ident {
        let name = hygienic(&format!("witness{}", self.witnesses.len()));
        self.witnesses.push(name.clone());
        name
    }

    /// Adds the slot that `method` makes of the witness's type.
    fn slot_of(&mut self, witness: &Ident, method: TokenStream) -> usize {
        self.slots.push(quote!(#witness.#method));
        self.slots.len() - 1
    }

    /// Adds a slot with a witness of its own.
    fn slot(&mut self, method: TokenStream) -> (usize, Ident) {
        let witness = self.witness();
        (self.slot_of(&witness, method), witness)
    }

    /// Runs `walk`, then forgets the variables that it bound.
    fn scoped<T>(&mut self, walk: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.locals.len();
        let result = walk(self);
        self.locals.truncate(outer);
        self.captures.truncate(outer);
        result
    }

    fn block(&mut self, block: &mut Block) -> Result<TokenStream> {
        let statements = self.scoped(|this| {
            block.stmts.iter_mut().map(|it| this.statement(it)).collect::<Result<Vec<_>>>()
        })?;
        Ok(quote!(Node::Block(&[#(#statements),*])))
    }

    fn statement(&mut self, statement: &mut Stmt) -> Result<TokenStream> {
        match statement {
            Stmt::Local(local) => {
                let Some(init) = local.init.as_mut().filter(|init| init.diverge.is_none()) else {
                    return refuse(local, "a `let` in a kernel has the form `let name = value;`");
                };
                let may_borrow = matches!(&*init.expr, Expr::Closure(it) if it.capture.is_none());
                let first_mention = self.mentioned.len();
                let value = self.expr(&mut init.expr)?;
                if may_borrow {
                    self.captures.add(self.locals.len(), &self.mentioned[first_mention..]);
                }
                let pattern = self.pattern(&local.pat)?;
                Ok(quote!(Node::Let(#pattern, &#value)))
            }
            Stmt::Expr(expr, None) => self.expr(expr),
            Stmt::Expr(expr, Some(_)) => {
                let node = self.expr(expr)?;
                Ok(quote!(Node::Discard(&#node)))
            }
            Stmt::Macro(call) => {
                let (native, node) = self.macro_call(&call.mac)?;
                *statement = Stmt::Expr(native, call.semi_token);
                Ok(node)
            }
            Stmt::Item(item) => refuse(item, "move this item out of the kernel"),
        }
    }

    fn exprs<'a>(
        &mut self,
        all: impl IntoIterator<Item = &'a mut Expr>,
    ) -> Result<Vec<TokenStream>> {
        all.into_iter().map(|expr| self.expr(expr)).collect()
    }

    /// The node of `expr`, or of `()` if there is none.
    fn expr_or_unit(&mut self, expr: Option<&mut Box<Expr>>) -> Result<TokenStream> {
        expr.map_or(Ok(quote!(Node::Block(&[]))), |expr| self.expr(expr))
    }

    fn expr(&mut self, expr: &mut Expr) -> Result<TokenStream> {
        if let Some(variable) = self.variable(expr)? {
            return Ok(variable);
        }
        if is_number(expr) {
            return Ok(self.constant(expr));
        }
        match expr {
            Expr::Lit(_) | Expr::Path(_) | Expr::Const(_) => Ok(self.constant(expr)),
            Expr::Paren(inner) => self.expr(&mut inner.expr),
            Expr::Group(inner) => self.expr(&mut inner.expr),
            Expr::Block(inner) if inner.label.is_none() => self.block(&mut inner.block),
            Expr::Unsafe(inner) => self.block(&mut inner.block),
            Expr::Macro(call) => {
                let (native, node) = self.macro_call(&call.mac)?;
                *expr = native;
                Ok(node)
            }
            Expr::Reference(borrow) => {
                let (place, mutable) = (self.expr(&mut borrow.expr)?, borrow.mutability.is_some());
                Ok(quote!(Node::Borrow { place: &#place, mutable: #mutable }))
            }
            Expr::Field(field) => {
                let base = self.expr(&mut field.base)?;
                let name = field.member.to_token_stream().to_string();
                Ok(quote!(Node::Field(&#base, #name)))
            }
            Expr::Tuple(_) | Expr::Struct(_) | Expr::Array(_) | Expr::Repeat(_) => {
                self.aggregate(expr)
            }
            Expr::Unary(_) | Expr::Binary(_) | Expr::Assign(_) | Expr::Cast(_) | Expr::Index(_) => {
                self.operator(expr)
            }
            Expr::Call(_) | Expr::MethodCall(_) | Expr::Closure(_) => self.call(expr),
            _ => self.control(expr),
        }
    }

    /// The node of `expr`, if that names a local variable.
    fn variable(&mut self, expr: &mut Expr) -> Result<Option<TokenStream>> {
        let path = match expr {
            Expr::Path(path) if path.path.get_ident().is_some() => path,
            _ => return Ok(None),
        };
        let name = &mut path.path.segments[0].ident;
        if name == "self" {
            *name = self_name(name.span());
        }
        let candidates = self.locals.iter().enumerate().filter(|(_, local)| *local == name);
        let (positions, locals): (Vec<_>, Vec<_>) = candidates.unzip();
        self.mentioned.extend(&positions);
        if positions.last().is_some_and(|position| self.captures.is_stale(*position)) {
            let advice = "a variable of this closure has been assigned since: \
                have the closure say `move`, or define it after the assignment";
            return refuse(name, advice);
        }
        Ok(match positions[..] {
            [] => None,
            [position] => Some(quote!(Node::Variable(#position))),
            // Under `macro_rules!`, equal names may be different variables. rustc knows which.
            _ => Some(quote!(Node::Variable(const { #(let #locals = #positions;)* #name }))),
        })
    }

    fn constant(&mut self, expr: &mut Expr) -> TokenStream {
        let span = expr.span();
        let (slot, witness) = self.slot(quote_spanned!(span=> constant(#expr)));
        let private = private(span);
        *expr = Expr::Verbatim(quote_spanned!(span=> #private::Witness::of(#witness, #expr)));
        quote!(Node::Constant(#slot))
    }

    fn aggregate(&mut self, expr: &mut Expr) -> Result<TokenStream> {
        match expr {
            Expr::Tuple(tuple) => Ok(tuple_node(&self.exprs(&mut tuple.elems)?)),
            Expr::Struct(literal) => {
                let fields = literal.fields.iter_mut().map(|field| {
                    field.colon_token.get_or_insert_default();
                    let name = field.member.to_token_stream().to_string();
                    self.expr(&mut field.expr).map(|value| quote!((#name, #value)))
                });
                let fields = fields.collect::<Result<Vec<_>>>()?;
                let Some(base) = &mut literal.rest else {
                    return Ok(quote!(Node::Record(&[#(#fields),*])));
                };
                let base = self.expr(base)?;
                Ok(quote!(Node::Amend(&[#(#fields),*], &#base)))
            }
            Expr::Array(array) => {
                let (items, slot) = (self.exprs(&mut array.elems)?, self.array_slot(expr));
                Ok(quote!(Node::Array(&[#(#items),*], #slot)))
            }
            Expr::Repeat(repeat) => {
                let (item, slot) = (self.expr(&mut repeat.expr)?, self.array_slot(expr));
                Ok(quote!(Node::Repeat(&#item, #slot)))
            }
            _ => unreachable!("`expr` sends only aggregates here"),
        }
    }

    /// Adds the slot for the type of the array `expr`.
    fn array_slot(&mut self, expr: &mut Expr) -> usize {
        let span = expr.span();
        let ((slot, witness), private) = (self.slot(quote_spanned!(span=> array())), private(span));
        *expr = Expr::Verbatim(quote_spanned!(span=> #private::Witness::of(#witness, #expr)));
        slot
    }
}

fn tuple_node(items: &[TokenStream]) -> TokenStream {
    let names = (0..items.len()).map(|position| position.to_string());
    quote!(Node::Record(&[#((#names, #items)),*]))
}
