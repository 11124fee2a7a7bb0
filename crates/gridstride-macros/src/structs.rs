//! `#[device]` on a struct, which lets it be a kernel's parameter, a constant or an element.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Field, Fields, ItemStruct, Result, Type, parse_quote};

use crate::private;

pub fn expand(item: &ItemStruct) -> Result<TokenStream> {
    let (name, private) = (&item.ident, private(item.ident.span()));
    let (impl_generics, type_generics, where_clause) = item.generics.split_for_impl();
    let members: Vec<_> = item.fields.members().collect();
    let labels: Vec<_> = members.iter().map(|it| it.to_token_stream().to_string()).collect();
    let params: Vec<_> = item.fields.iter().map(|field| as_param(&field.ty)).collect();
    let positions = (0..members.len()).map(syn::Index::from);

    // A struct that borrows holds views, for which the host passes buffers, in a struct of its own.
    let (arg, companion) = if item.generics.lifetimes().next().is_some() {
        let companion = argument_struct(item);
        let name = &companion.ident;
        (quote!(#name #type_generics), companion.to_token_stream())
    } else {
        let (constant, element) = (constant_impl(item, &labels), element_impl(item, &labels));
        (quote!(Self), quote!(#constant #element))
    };

    Ok(quote! {
        #item
        #companion

        // SAFETY: every method visits each field once, in the order of declaration.
        #[allow(unused_variables, unused_unsafe, clippy::unused_unit)]
        unsafe impl #impl_generics #private::Param for #name #type_generics #where_clause {
            type Arg = #arg;
            type Raw = (#(#params::Raw,)*);

            fn declare(
                builder: &mut #private::Builder,
                name: &str,
                rank: usize,
            ) -> #private::Value {
                #private::Value::Record(::std::vec![#((
                    #labels,
                    #params::declare(builder, &::std::format!("{}.{}", name, #labels), rank),
                )),*])
            }

            fn bind(arg: &Self::Arg, binder: &mut dyn #private::Binder) -> Self::Raw {
                (#(#params::bind(&arg.#members, binder),)*)
            }

            #[inline(always)]
            unsafe fn from_raw(raw: &Self::Raw, visit: #private::Visit<'_>) -> Self {
                // SAFETY: the caller's promise covers each field.
                unsafe { Self { #(#members: #params::from_raw(&raw.#positions, visit)),* } }
            }
        }
    })
}

fn as_param(ty: &Type) -> TokenStream {
    let private = private(ty.span());
    quote_spanned!(ty.span()=> <#ty as #private::Param>)
}

/// `NameArg`: the same fields, each as the host passes it.
fn argument_struct(item: &ItemStruct) -> ItemStruct {
    let doc = format!("What a launch takes for a parameter of type [`{}`].", item.ident);
    let mut companion = item.clone();
    companion.attrs = vec![parse_quote!(#[doc = #doc]), parse_quote!(#[allow(dead_code)])];
    companion.ident = format_ident!("{}Arg", item.ident);
    for Field { ty, attrs, .. } in Fields::iter_mut(&mut companion.fields) {
        let param = as_param(ty);
        *ty = parse_quote!(#param::Arg);
        attrs.retain(|attribute| attribute.path().is_ident("doc"));
    }
    companion
}

fn constant_impl(item: &ItemStruct, labels: &[String]) -> TokenStream {
    let (name, private) = (&item.ident, private(item.ident.span()));
    let (impl_generics, type_generics, where_clause) = item.generics.split_for_impl();
    let members = item.fields.members();
    quote! {
        impl #impl_generics #private::Constant for #name #type_generics #where_clause {
            fn to_value(&self) -> #private::Value {
                #private::Value::Record(::std::vec![
                    #((#labels, #private::Constant::to_value(&self.#members))),*
                ])
            }
        }
    }
}

/// It holds if the struct is `Copy` and its fields are elements. `for<'any>` lets a bound be false.
fn element_impl(item: &ItemStruct, labels: &[String]) -> TokenStream {
    let (name, private) = (&item.ident, private(item.ident.span()));
    let (impl_generics, type_generics, where_clause) = item.generics.split_for_impl();
    let bounds = where_clause.iter().flat_map(|clause| &clause.predicates);
    let (title, members) = (name.to_string(), item.fields.members());
    let types: Vec<_> = item.fields.iter().map(|field| &field.ty).collect();
    quote! {
        // SAFETY: the offsets are rustc's, and zeros are a value of each field.
        unsafe impl #impl_generics #private::Element for #name #type_generics
        where
            for<'any> Self: ::core::marker::Copy + ::core::marker::Send + ::core::marker::Sync + 'static,
            #(for<'any> #types: #private::Element,)*
            #(#bounds,)*
        {
            type Widened = Self;
            const ELEMENT: &'static #private::ElementType =
                &#private::ElementType::of::<Self>(#private::Kind::Record(#title, &[#(#private::Field {
                    name: #labels,
                    offset: ::core::mem::offset_of!(Self, #members),
                    ty: <#types as #private::Element>::ELEMENT,
                }),*]));

            #[inline(always)]
            fn to_widened(self) -> Self {
                self
            }

            #[inline(always)]
            fn from_widened(value: Self) -> Self {
                value
            }
        }
    }
}
