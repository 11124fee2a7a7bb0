//! The macros that a kernel can call.

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Expr, ExprLit, Lit, LitStr, Macro, Result, Token, parse_quote_spanned};

use super::{Recorder, line, refuse, site, tuple_node};
use crate::{hygienic, private};

/// The native form of a call, and its node.
type Expansion = (TokenStream, TokenStream);

impl Recorder {
    pub(super) fn macro_call(&mut self, call: &Macro) -> Result<(Expr, TokenStream)> {
        let name = call.path.get_ident().map(Ident::to_string).unwrap_or_default();
        let args = || call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated);
        let args = || args().map(Vec::from_iter);
        let (native, node) = match name.as_str() {
            "assert" => self.assertion(call, None, &args()?),
            "assert_eq" => self.assertion(call, Some(quote!(==)), &args()?),
            "assert_ne" => self.assertion(call, Some(quote!(!=)), &args()?),
            "panic" | "unreachable" => self.failure(call, &name, &args()?),
            "println" => self.print(call, args()?),
            _ => refuse(
                &call.path,
                "a kernel can call `assert!`, `assert_eq!`, `assert_ne!`, `panic!`, \
                 `unreachable!` and `println!`: write this macro's code out, or as a #[device] fn",
            ),
        }?;
        Ok((Expr::Verbatim(native), node))
    }

    /// An expression of type `Site` for a failure in `call`.
    fn blamed(&self, call: &Macro) -> TokenStream {
        let (caller, own) = (hygienic("_caller"), site(call.path.span()));
        if self.tracks_caller { quote!(#caller) } else { quote!(*#own) }
    }

    fn assertion(
        &mut self,
        call: &Macro,
        relation: Option<TokenStream>,
        args: &[Expr],
    ) -> Result<Expansion> {
        let span = call.path.span();
        let (mut condition, text, rest) = match (relation, args) {
            (None, [it, rest @ ..]) => (it.clone(), quote!(::core::stringify!(#it)), rest),
            (Some(relation), [a, b, rest @ ..]) => {
                let text = quote!(::core::stringify!(#a #relation #b));
                (parse_quote_spanned!(span=> (#a) #relation (#b)), text, rest)
            }
            _ => return refuse(call, "this assertion lacks an operand"),
        };
        let text = message(rest)?.map_or(text, |text| quote!(#text));
        let node = self.expr(&mut condition)?;
        let (private, site, line) = (private(span), self.blamed(call), line(span));
        let native = quote_spanned!(span=> #private::op::assert(#condition, #text, #site));
        Ok((native, quote!(Node::Assert(&#node, #text, #line))))
    }

    fn failure(&mut self, call: &Macro, name: &str, args: &[Expr]) -> Result<Expansion> {
        let span = call.path.span();
        let text = message(args)?.map_or(format!("{name}!()"), LitStr::value);
        let (private, site, line) = (private(span), self.blamed(call), line(span));
        Ok((
            quote_spanned!(span=> #private::op::fail(#text, #site)),
            quote!(Node::Fail(#text, #line)),
        ))
    }

    /// A device records the values, and the host formats them with the same code as on `cpu`.
    fn print(&mut self, call: &Macro, args: Vec<Expr>) -> Result<Expansion> {
        let span = call.path.span();
        let mut args = args.into_iter();
        let format = match args.next() {
            None => LitStr::new("", span),
            Some(Expr::Lit(ExprLit { lit: Lit::Str(format), .. })) => format,
            Some(other) => return refuse(other, "`println!` starts with a string literal"),
        };
        let split = |arg| match arg {
            Expr::Assign(named) => (Some(*named.left), *named.right),
            positional => (None, positional),
        };
        let (mut names, mut values): (Vec<_>, Vec<_>) = args.map(split).unzip();
        for captured in captures(&format) {
            let is_it = |name: &Expr| matches!(name, Expr::Path(it) if it.path.is_ident(&captured));
            if !names.iter().flatten().any(is_it) {
                names.push(Some(syn::parse_quote!(#captured)));
                values.push(syn::parse_quote!(#captured));
            }
        }
        let tuple = tuple_node(&self.exprs(&mut values)?);

        let locals: Vec<_> = (0..values.len()).map(|k| hygienic(&format!("value{k}"))).collect();
        let names = names.iter().map(|name| name.as_ref().map(|name| quote!(#name =)));
        let arguments = quote!(#format #(, #names #locals)*);
        let (slot, witness) =
            self.slot(quote_spanned!(span=> printer(|(#(#locals,)*)| ::std::format!(#arguments))));
        let (private, line) = (private(span), line(span));
        let native = quote_spanned!(span=> {
            let (#(#locals,)*) = #private::Witness::of(#witness, (#(#values,)*));
            ::std::println!(#arguments)
        });
        Ok((native, quote!(Node::Print(&#tuple, #slot, #line))))
    }
}

/// The plain message that may end an assertion.
fn message(args: &[Expr]) -> Result<Option<&LitStr>> {
    match args {
        [] => Ok(None),
        [Expr::Lit(ExprLit { lit: Lit::Str(text), .. })] if !text.value().contains('{') => {
            Ok(Some(text))
        }
        [.., last] => {
            refuse(last, "a fault has a plain message: show values with `println!` first")
        }
    }
}

/// The variables that a format string names, as in `{x}` and `{:width$}`.
fn captures(format: &LitStr) -> Vec<Ident> {
    let text = format.value().replace("{{", "");
    let is_word = |it: char| it.is_alphanumeric() || it == '_';
    let fields = text.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
    let names = fields.flat_map(|field| {
        let (name, style) = field.split_once(':').unwrap_or((field, ""));
        let counts = style.split_inclusive('$').filter_map(|part| part.strip_suffix('$'));
        let counts = counts.filter_map(move |part| part.rsplit(|it| !is_word(it)).next());
        counts.map(|count| count.trim_start_matches('0')).chain([name.trim()])
    });
    let names = names.filter(|name| syn::parse_str::<Ident>(name).is_ok());
    names.map(|name| format_ident!("{name}", span = format.span())).collect()
}
