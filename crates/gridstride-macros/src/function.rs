//! Splits a device function into its twin, which holds the body, and a plain wrapper.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{
    Attribute, Block, Error, Expr, FnArg, GenericParam, ItemFn, Pat, ReceiverKind, Result,
    ReturnType, Safety, Signature, Type, Visibility, parse_quote,
};

use crate::{body, hygienic, private};

/// The name of a method's twin.
pub fn twin_name(name: &Ident) -> Ident {
    format_ident!("{}_on_device", name.unraw(), span = name.span())
}

/// The name of a free function's twin, which is a method of the function's namesake.
pub fn free_twin_name(name: &Ident) -> Ident {
    Ident::new("on_device", name.span())
}

/// How a method takes `self`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Receiver {
    Value,
    Shared,
    Mutable,
}

impl Receiver {
    /// For a `self` of type `ty`.
    pub fn of(ty: &Type) -> Self {
        match ty {
            Type::Reference(reference) => Self::borrowed(reference.mutability.is_some()),
            _ => Self::Value,
        }
    }

    fn borrowed(is_mutable: bool) -> Self {
        if is_mutable { Self::Mutable } else { Self::Shared }
    }
}

impl ToTokens for Receiver {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let (private, variant) = (private(Span::call_site()), hygienic(&format!("{self:?}")));
        tokens.extend(quote!(#private::tree::Receiver::#variant));
    }
}

pub struct Function<'a> {
    attributes: Vec<&'a Attribute>,
    pub visibility: &'a Visibility,
    /// The signature with a plain name in place of each pattern.
    pub signature: Signature,
    /// Those names.
    pub arguments: Vec<Ident>,
    patterns: Vec<Pat>,
    block: Option<&'a Block>,
    /// From `#[lower(..)]`: the function is built in. Its body is any Rust, and this makes its IR.
    lowering: Option<Expr>,
    pub receiver: Receiver,
    /// From `#[track_caller]`: its faults are blamed on the line that called it.
    pub tracks_caller: bool,
}

impl<'a> Function<'a> {
    pub fn free(item: &'a ItemFn) -> Result<Self> {
        Self::new(&item.attrs, &item.vis, &item.sig, Some(&item.block))
    }

    pub fn new(
        attributes: &'a [Attribute],
        visibility: &'a Visibility,
        signature: &Signature,
        block: Option<&'a Block>,
    ) -> Result<Self> {
        if signature.constness.is_some() || signature.asyncness.is_some() {
            let message = "a device function cannot be `const` or `async`";
            return Err(Error::new(signature.span(), message));
        }
        if signature.ident.to_string().starts_with(char::is_uppercase) {
            let message = "start this name in lower case: a kernel takes `Name(..)` for a struct";
            return Err(Error::new_spanned(&signature.ident, message));
        }
        let lowering = attributes.iter().find(|attribute| attribute.path().is_ident("lower"));
        let tracks_caller = attributes.iter().any(|it| it.path().is_ident("track_caller"));
        let is_ours = |it: &Attribute| {
            ["lower", "inline", "track_caller"].iter().any(|name| it.path().is_ident(name))
        };

        let mut signature = signature.clone();
        let (mut arguments, mut patterns, mut taken) = (Vec::new(), Vec::new(), Receiver::Value);
        for (position, input) in signature.inputs.iter_mut().enumerate() {
            match input {
                FnArg::Receiver(receiver) => {
                    taken = match &receiver.kind {
                        ReceiverKind::Typed(_, ty) => Receiver::of(ty),
                        ReceiverKind::Reference(.., mutable) => {
                            Receiver::borrowed(mutable.is_some())
                        }
                        _ => Receiver::Value,
                    };
                    let span = receiver.self_token.span;
                    let (mutability, name) = (receiver.mutability.take(), body::self_name(span));
                    patterns.push(parse_quote!(#mutability #name));
                    arguments.push(Ident::new("self", span));
                }
                FnArg::Typed(typed) => {
                    let name = match &*typed.pat {
                        Pat::Ident(pattern) => pattern.ident.clone(),
                        _ => hygienic(&format!("arg{position}")),
                    };
                    patterns.push(std::mem::replace(&mut *typed.pat, parse_quote!(#name)));
                    arguments.push(name);
                }
            }
        }
        Ok(Self {
            attributes: attributes.iter().filter(|attribute| !is_ours(attribute)).collect(),
            lowering: lowering.map(Attribute::parse_args).transpose()?,
            visibility,
            signature,
            arguments,
            patterns,
            block,
            receiver: taken,
            tracks_caller,
        })
    }

    pub fn output(&self) -> TokenStream {
        match &self.signature.output {
            ReturnType::Default => quote!(()),
            ReturnType::Type(_, output) => output.to_token_stream(),
        }
    }

    /// `unsafe`, if the function is.
    pub fn unsafety(&self) -> Option<TokenStream> {
        matches!(self.signature.safety, Safety::Unsafe(_)).then(|| quote!(unsafe))
    }

    /// Calls `twin` with this function's generics and arguments.
    pub fn forward_to(&self, twin: TokenStream) -> TokenStream {
        let generics = self.signature.generics.params.iter().filter_map(|param| match param {
            GenericParam::Type(param) => Some(&param.ident),
            GenericParam::Const(param) => Some(&param.ident),
            GenericParam::Lifetime(_) => None,
        });
        let arguments = &self.arguments;
        let call = quote!(#twin::<#(#generics),*>(#(#arguments),*));
        self.unsafety().map_or_else(|| call.clone(), |keyword| quote!(#keyword { #call }))
    }

    /// The function as the user declared it, for calls from host code.
    pub fn wrapper(&self, twin: TokenStream) -> TokenStream {
        let Self { attributes, visibility, signature, .. } = self;
        let (private, call) = (private(signature.span()), self.forward_to(twin));
        let tracking = self.tracks_caller.then(|| quote!(#[track_caller]));
        quote! {
            #(#attributes)*
            #[inline(always)]
            #tracking
            #[allow(dead_code)]
            #visibility #signature { #private::Call::run(#call) }
        }
    }

    pub fn twin(&self, name: &Ident) -> TokenStream {
        let Self { visibility, arguments, .. } = self;
        let (private, output) = (private(name.span()), self.output());
        let attributes = self.attributes.iter().filter(|it| !it.path().is_ident("doc"));
        let mut signature = self.signature.clone();
        signature.ident = name.clone();
        signature.output = parse_quote!(-> impl #private::Call<Output = #output>);
        let head = quote! {
            #(#attributes)*
            #[doc(hidden)]
            #[allow(clippy::missing_safety_doc)]
        };
        let Some(block) = self.block else { return quote!(#head #signature;) };

        // After an error the signature stays, so that the callers do not fail as well.
        let closure = self.closure(block).unwrap_or_else(|error| {
            let error = error.into_compile_error();
            quote!(|_, _| { #error })
        });
        let (tracking, caller) = match self.tracks_caller {
            true => (quote!(#[track_caller]), quote!(#private::Site::caller(),)),
            false => Default::default(),
        };
        quote! {
            #head
            #tracking
            #[inline(always)]
            #[allow(unreachable_code, unused_labels, unused_parens, unused_braces)]
            #[allow(clippy::diverging_sub_expression, clippy::double_parens, clippy::empty_loop)]
            #[allow(clippy::let_unit_value, clippy::unit_arg, clippy::blocks_in_conditions)]
            #[allow(clippy::redundant_field_names, clippy::redundant_closure)]
            #visibility #signature { #private::pending((#(#arguments,)* #caller), #closure) }
        }
    }

    /// Runs the body when given `Some(arguments)`, and describes it when given `None`.
    fn closure(&self, block: &Block) -> Result<TokenStream> {
        let Self { patterns, receiver, tracks_caller, .. } = self;
        let private = private(self.signature.span());
        let (setup, description, block) = match &self.lowering {
            Some(lowering) => {
                let description = quote!(#private::Function::builtin(#receiver, #lowering));
                (TokenStream::new(), description, body::rename_self(block.to_token_stream()))
            }
            None => {
                let recorded = body::record(patterns, block, *receiver, *tracks_caller)?;
                (recorded.setup, recorded.description, recorded.block)
            }
        };
        let [arguments, function, result] = ["arguments", "function", "result"].map(hygienic);
        let (output, label) = (self.output(), body::return_label());
        let caller = tracks_caller.then(|| hygienic("_caller")).into_iter();
        // A closure left out of line would lose its caller's vector instructions. A debug build has none,
        // and would copy all that a function calls into its description too.
        Ok(quote!(#[cfg_attr(not(debug_assertions), inline(always))] |#arguments, #function| {
            #setup
            let ::core::option::Option::Some((#(#patterns,)* #(#caller,)*)) = #arguments else {
                *#function = ::core::option::Option::Some(#description);
                return ::core::option::Option::None;
            };
            let #result: #output = #label: #block;
            ::core::option::Option::Some(#result)
        }))
    }

    /// A free function and a type of the same name, which holds the twin and `methods`.
    /// One `use` imports both.
    pub fn with_namesake(&self, methods: TokenStream) -> TokenStream {
        let (visibility, name) = (self.visibility, &self.signature.ident);
        let twin_name = free_twin_name(name);
        let (wrapper, twin) = (self.wrapper(quote!(#name::#twin_name)), self.twin(&twin_name));
        let doc = match methods.is_empty() {
            true => quote!(#[doc(hidden)]),
            false => {
                let text = format!("Launches the kernel [`{name}()`].");
                quote!(#[doc = #text])
            }
        };
        quote! {
            #wrapper
            #doc
            #[allow(non_camel_case_types)]
            #visibility enum #name {}
            impl #name { #twin #methods }
        }
    }
}
