//! `#[device]` on each kind of item.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Attribute, Error, ImplItem, Item, ItemImpl, ItemTrait, Result, TraitItem, Visibility};

use crate::function::{Function, Receiver, twin_name};
use crate::{enums, structs};

pub fn expand(item: Item) -> Result<TokenStream> {
    match item {
        Item::Fn(item) => Ok(Function::free(&item)?.with_namesake(TokenStream::new())),
        Item::Impl(item) => expand_impl(item),
        Item::Trait(item) => expand_trait(item),
        Item::Struct(item) => structs::expand(&item),
        Item::Enum(item) => enums::expand(&item),
        other => {
            Err(Error::new_spanned(other, "#[device] goes on a fn, impl, trait, struct or enum"))
        }
    }
}

/// Takes `#[track_caller]` off a block, where it stands for one on each function.
fn take_tracking(attributes: &mut Vec<Attribute>) -> bool {
    attributes.extract_if(.., |it| it.path().is_ident("track_caller")).count() > 0
}

fn expand_impl(mut block: ItemImpl) -> Result<TokenStream> {
    let tracks_caller = take_tracking(&mut block.attrs);
    for item in &mut block.items {
        let ImplItem::Fn(method) = item else { continue };
        let mut function =
            Function::new(&method.attrs, &method.vis, &method.sig, Some(&method.block))?;
        function.tracks_caller |= tracks_caller;
        if function.receiver == Receiver::Value {
            function.receiver = Receiver::of(&block.self_ty);
        }
        // A trait provides the plain method itself, so its implementations hold only the twin.
        let tokens = match block.trait_ {
            Some(_) => function.twin(&twin_name(&method.sig.ident)),
            None => method_with_twin(&function),
        };
        *item = ImplItem::Verbatim(tokens);
    }
    Ok(block.into_token_stream())
}

fn expand_trait(mut block: ItemTrait) -> Result<TokenStream> {
    let tracks_caller = take_tracking(&mut block.attrs);
    block.supertraits.push(syn::parse_quote!(::core::marker::Sized));
    for item in &mut block.items {
        let TraitItem::Fn(method) = item else { continue };
        let visibility = Visibility::Inherited;
        let mut function =
            Function::new(&method.attrs, &visibility, &method.sig, method.default.as_ref())?;
        function.tracks_caller |= tracks_caller;
        *item = TraitItem::Verbatim(method_with_twin(&function));
    }
    Ok(block.into_token_stream())
}

fn method_with_twin(function: &Function) -> TokenStream {
    let name = twin_name(&function.signature.ident);
    let (wrapper, twin) = (function.wrapper(quote!(Self::#name)), function.twin(&name));
    quote!(#wrapper #twin)
}
