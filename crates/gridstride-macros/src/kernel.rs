//! `#[kernel]`: a device function with launch methods, which its first parameter selects.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Error, FnArg, ItemFn, Result, ReturnType, Type};

use crate::function::{Function, free_twin_name};
use crate::{hygienic, private};

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Elementwise,
    Indexed,
    Team,
    Lanes,
}

impl Form {
    fn of(first: Option<&Type>) -> Self {
        let name = match first.map(ungroup) {
            Some(Type::Path(ty)) => ty.path.segments.last().map(|last| last.ident.to_string()),
            _ => None,
        };
        match name.as_deref() {
            Some("usize") => Self::Indexed,
            Some("DeviceTeam") => Self::Team,
            Some("Grid") => Self::Lanes,
            _ => Self::Elementwise,
        }
    }
}

/// Looks through the invisible brackets that `macro_rules!` puts around a type.
fn ungroup(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => ungroup(&group.elem),
        _ => ty,
    }
}

pub fn expand(item: ItemFn) -> Result<TokenStream> {
    let function = Function::free(&item)?;
    let types = item.sig.inputs.iter().map(|input| match input {
        FnArg::Typed(typed) => Ok(&*typed.ty),
        FnArg::Receiver(_) => Err(Error::new_spanned(input, "a kernel is a free function")),
    });
    let types = types.collect::<Result<Vec<_>>>()?;
    let form = Form::of(types.first().copied());
    let returns = !matches!(item.sig.output, ReturnType::Default);
    check_signature(&item, form, &types, returns)?;

    let leading = usize::from(form != Form::Elementwise);
    let launches = Launches { function: &function, form, types: &types[leading..], leading };
    Ok(function.with_namesake(launches.methods(returns)))
}

fn check_signature(item: &ItemFn, form: Form, types: &[&Type], returns: bool) -> Result<()> {
    const MAX_PARAMETERS: usize = 16;
    const ELEMENTWISE: &str = "an element-wise kernel takes scalars and returns one; \
        to index or write buffers, start the parameters with the index, as in `i: usize`";
    const OWNED: &str = "only an indexed kernel owns an element: every thread would write this one";

    if types.len() > MAX_PARAMETERS {
        let message = format!(
            "a kernel takes at most {MAX_PARAMETERS} parameters: group some in a #[device] struct"
        );
        return Err(Error::new_spanned(&item.sig.inputs, message));
    }
    for ty in types {
        match (form, ungroup(ty)) {
            (Form::Elementwise, Type::Reference(_)) => Err(Error::new_spanned(ty, ELEMENTWISE)),
            (Form::Team | Form::Lanes, Type::Reference(to)) if to.mutability.is_some() => {
                Err(Error::new_spanned(ty, OWNED))
            }
            _ => Ok(()),
        }?;
    }
    match form {
        Form::Elementwise if !returns => Err(Error::new_spanned(&item.sig.ident, ELEMENTWISE)),
        Form::Team | Form::Lanes if returns => {
            Err(Error::new_spanned(&item.sig.output, "this form of kernel returns nothing"))
        }
        _ => Ok(()),
    }
}

struct Launches<'a> {
    function: &'a Function<'a>,
    form: Form,
    /// The types of the parameters that the caller supplies.
    types: &'a [&'a Type],
    /// How many parameters come before those: the launch supplies them.
    leading: usize,
}

impl Launches<'_> {
    fn methods(&self, returns: bool) -> TokenStream {
        let private = private(self.function.signature.span());
        let output = self.function.output();
        let reduced = quote!(#private::Reduced<<#output as #private::Scalar>::Compute>);
        let reducer =
            ("reducer", quote!(impl #private::Reducer<<#output as #private::Scalar>::Compute>));
        let args = ("args", self.argument_types());
        let len = ("len", quote!(usize));
        let unit = quote!(());
        match self.form {
            Form::Elementwise => {
                let out = ("out", quote!(&mut #private::Buffer<impl #private::Stores<#output>>));
                let doc = "Sets each element of `out` to the kernel's value for `args`.";
                let map = self.method(doc, "map", "map", &[args.clone(), out], &unit);
                let doc = "Combines the kernel's values for all elements of `args`.";
                let reduce = self.method(doc, "reduce", "map_reduce", &[reducer, args], &reduced);
                quote!(#map #reduce)
            }
            Form::Indexed => {
                let doc = "Runs the kernel for each index below `len`.";
                let run =
                    self.method(doc, "launch", "for_each", &[len.clone(), args.clone()], &unit);
                let doc = "Runs the kernel for each index below `len`, and combines its values.";
                let reduce = returns
                    .then(|| self.method(doc, "reduce", "reduce", &[len, reducer, args], &reduced));
                quote!(#run #reduce)
            }
            Form::Team => {
                let doc = "Runs the kernel on a team with as many members as `work` can use.";
                let work = ("work", quote!(#private::Work));
                self.method(doc, "launch", "team", &[work, args], &unit)
            }
            Form::Lanes => {
                let doc = "Runs the kernel on each thread of a grid.";
                self.method(
                    doc,
                    "launch",
                    "lanes",
                    &[("shape", quote!(#private::Shape)), args],
                    &unit,
                )
            }
        }
    }

    /// The tuple that the caller passes: host values and buffers, one for each parameter.
    fn argument_types(&self) -> TokenStream {
        let types = self.types.iter().map(|ty| {
            let private = private(ty.span());
            match self.form {
                Form::Elementwise => quote_spanned!(ty.span()=> impl #private::Operand<#ty>),
                _ => quote_spanned!(ty.span()=> <#ty as #private::Param>::Arg),
            }
        });
        quote!((#(#types,)*))
    }

    /// The method `name`, which hands `inputs` and the kernel to the runtime's function `launch`.
    fn method(
        &self,
        doc: &str,
        name: &str,
        launch: &str,
        inputs: &[(&str, TokenStream)],
        output: &TokenStream,
    ) -> TokenStream {
        let Self { function, types, .. } = *self;
        let Function { visibility, signature, .. } = function;
        let (private, unsafety) = (private(signature.span()), function.unsafety());
        let (generics, where_clause) = (&signature.generics, &signature.generics.where_clause);
        let (name, launch, stream) = (hygienic(name), hygienic(launch), hygienic("stream"));
        let input_names: Vec<_> = inputs.iter().map(|(name, _)| hygienic(name)).collect();
        let input_types = inputs.iter().map(|(_, ty)| ty);

        let (leading, params) = function.arguments.split_at(self.leading);
        let kernel_name = signature.ident.unraw().to_string();
        let param_names = params.iter().map(|param| param.unraw().to_string());
        let twin = free_twin_name(&signature.ident);
        let call = function.forward_to(quote!(Self::#twin));
        quote! {
            #[doc = #doc]
            #[allow(dead_code, clippy::missing_safety_doc, clippy::type_complexity)]
            #visibility #unsafety fn #name #generics(
                #stream: &#private::Stream,
                #(#input_names: #input_types),*
            ) -> #private::Result<#output> #where_clause {
                #private::launch::#launch(
                    #stream,
                    &#private::Signature { name: #kernel_name, params: &[#(#param_names),*] },
                    #[inline(always)] |#(#leading,)* (#(#params,)*): (#(#types,)*)| #call,
                    #(#input_names),*
                )
            }
        }
    }
}
