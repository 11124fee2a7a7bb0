//! `#[kernel]`: a device function with launch methods, which its first parameter selects.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Error, Expr, FnArg, ItemFn, Result, ReturnType, Type};

use crate::function::{Function, free_twin_name};
use crate::options::Options;
use crate::{hygienic, private};

#[derive(Clone, Copy)]
enum Form<'a> {
    Elementwise,
    Indexed,
    /// With the number of axes.
    Domain(&'a Expr),
    Team,
    DeviceTeam,
    Tile,
    Lanes,
}

impl<'a> Form<'a> {
    fn of(first: Option<&'a Type>) -> Self {
        let name = match first.map(ungroup) {
            Some(Type::Array(index)) => return Self::Domain(&index.len),
            Some(Type::Path(ty)) => ty.path.segments.last().map(|last| last.ident.to_string()),
            _ => None,
        };
        match name.as_deref() {
            Some("usize") => Self::Indexed,
            Some("Team") => Self::Team,
            Some("DeviceTeam") => Self::DeviceTeam,
            Some("Tile") => Self::Tile,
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

/// `T`, if `ty` is `&mut T`.
fn owned(ty: &Type) -> Option<&Type> {
    let Type::Reference(reference) = ungroup(ty) else { return None };
    reference.mutability.map(|_| ungroup(&reference.elem))
}

/// `T`, if `ty` is `&mut [T]`.
fn owned_part(ty: &Type) -> Option<&Type> {
    if let Type::Slice(slice) = owned(ty)? { Some(&slice.elem) } else { None }
}

pub fn expand(options: &Options, item: ItemFn) -> Result<TokenStream> {
    let function = Function::free(&item)?;
    let types = item.sig.inputs.iter().map(|input| match input {
        FnArg::Typed(typed) => Ok(&*typed.ty),
        FnArg::Receiver(_) => Err(Error::new_spanned(input, "a kernel is a free function")),
    });
    let types = types.collect::<Result<Vec<_>>>()?;
    let form = Form::of(types.first().copied());
    let returns = !matches!(item.sig.output, ReturnType::Default);
    check_parameters(&item, form, &types)?;
    check_form(&item, form, options, returns)?;

    let leading = usize::from(!matches!(form, Form::Elementwise));
    let launches =
        Launches { function: &function, options, form, types: &types[leading..], leading };
    Ok(function.with_namesake(launches.methods(returns)))
}

const ELEMENTWISE: &str = "an element-wise kernel takes scalars and returns one; \
    to index or write buffers, start the parameters with the index, as in `i: usize`";

fn check_parameters(item: &ItemFn, form: Form<'_>, types: &[&Type]) -> Result<()> {
    const MAX_PARAMETERS: usize = 16;
    if types.len() > MAX_PARAMETERS {
        let message = format!(
            "a kernel takes at most {MAX_PARAMETERS} parameters: group some in a #[device] struct"
        );
        return Err(Error::new_spanned(&item.sig.inputs, message));
    }
    types.iter().try_for_each(|ty| {
        let problem = match form {
            Form::Elementwise if matches!(ungroup(ty), Type::Reference(_)) => ELEMENTWISE,
            Form::DeviceTeam | Form::Tile | Form::Lanes if owned(ty).is_some() => {
                "every thread would write this: take `Atomics<T>` or `SharedSlice<T>`"
            }
            Form::Team if owned_part(ty).is_some() => {
                "a team writes its row through collectives: take `TeamSlice<T>`"
            }
            Form::Domain(_) if owned_part(ty).is_some() => {
                "an index with several axes owns one element: take `&mut T`"
            }
            _ => return Ok(()),
        };
        Err(Error::new_spanned(ty, problem))
    })
}

fn check_form(item: &ItemFn, form: Form<'_>, options: &Options, returns: bool) -> Result<()> {
    let bound = options.max_threads.as_ref().or(options.min_blocks.as_ref());
    match (form, bound) {
        (Form::Elementwise, _) if !returns => Err(Error::new_spanned(&item.sig.ident, ELEMENTWISE)),
        (Form::DeviceTeam | Form::Tile | Form::Lanes, _) if returns => {
            Err(Error::new_spanned(&item.sig.output, "this form of kernel returns nothing"))
        }
        (Form::Team | Form::Tile | Form::Lanes, _) | (_, None) => Ok(()),
        (_, Some(bound)) => {
            let message =
                "this launch picks its own blocks: launch bounds go with a `Team` or a `Grid`";
            Err(Error::new_spanned(bound, message))
        }
    }
}

struct Launches<'a> {
    function: &'a Function<'a>,
    options: &'a Options,
    form: Form<'a>,
    /// The types of the parameters that the caller supplies.
    types: &'a [&'a Type],
    /// How many parameters come before those: the launch supplies them.
    leading: usize,
}

/// The name and the type of a launch method's parameter.
type Input = (&'static str, TokenStream);

impl Launches<'_> {
    fn methods(&self, returns: bool) -> TokenStream {
        let private = private(self.function.signature.span());
        let output = self.function.output();
        let widened = quote!(<#output as #private::Element>::Widened);
        let (reduced, unit) = (quote!(#private::Reduced<#widened>), quote!(()));
        let reducer = ("reducer", quote!(impl #private::Reducer<#widened>));
        let args = ("args", self.argument_types());

        let (module, each, over): (_, _, Input) = match self.form {
            Form::Elementwise => {
                let out = ("out", quote!(&mut #private::Buffer<impl #private::Stores<#output>>));
                let doc = "Sets each element of `out` to the kernel's value for `args`.";
                let map = self.method(doc, "elementwise", "map", &[&args, &out], &unit);
                let doc = "Combines the kernel's values for all elements of `args`.";
                let reduce =
                    self.method(doc, "elementwise", "reduce", &[&reducer, &args], &reduced);
                return quote!(#map #reduce);
            }
            Form::Indexed => ("indexed", "index below `len`", ("len", quote!(usize))),
            Form::Domain(rank) => {
                let domain = quote!(impl #private::IntoDomain<{ #rank }>);
                ("domain", "index in `domain`", ("domain", domain))
            }
            Form::Team => ("teams", "of `teams`", ("teams", quote!(impl Into<#private::Teams>))),
            Form::DeviceTeam => {
                ("device_team", "member of a team", ("work", quote!(#private::Work)))
            }
            Form::Tile => ("tiles", "tile", ("tiles", quote!(#private::Tiles))),
            Form::Lanes => ("lanes", "thread of a grid", ("shape", quote!(#private::Shape))),
        };
        let doc = format!("Runs the kernel for each {each}.");
        let mut methods = self.method(&doc, module, "launch", &[&over, &args], &unit);
        if returns {
            let doc = format!("Runs the kernel for each {each}, and combines its values.");
            methods.extend(self.method(
                &doc,
                module,
                "reduce",
                &[&over, &reducer, &args],
                &reduced,
            ));
        }
        if returns && matches!(self.form, Form::Indexed) {
            let doc = "Runs the kernel for each index of `out`, sets that element to the values so \
                far, combined, and returns the total.";
            let scan = ("scan", quote!(#private::Scan<impl #private::Reducer<#widened>>));
            let element = quote!(impl #private::Element<Widened = #widened>);
            let out = ("out", quote!(&mut dyn #private::StorageMut<#element>));
            methods.extend(self.method(doc, module, "scan", &[&scan, &args, &out], &reduced));
        }
        methods
    }

    /// The types that stand for the parameters in a launch.
    fn param_types(&self) -> impl Iterator<Item = TokenStream> {
        self.types.iter().map(|ty| {
            let private = private(ty.span());
            match owned_part(ty) {
                Some(item) => quote_spanned!(ty.span()=> #private::OwnedPart<#item>),
                None => quote!(#ty),
            }
        })
    }

    /// The tuple that the caller passes: host values and buffers, one for each parameter.
    fn argument_types(&self) -> TokenStream {
        let types = self.types.iter().zip(self.param_types()).map(|(declared, ty)| {
            let (span, private) = (declared.span(), private(declared.span()));
            match self.form {
                Form::Elementwise => quote_spanned!(span=> impl #private::Operand<#ty>),
                _ => quote_spanned!(span=> <#ty as #private::Param>::Arg),
            }
        });
        quote!((#(#types,)*))
    }

    /// The method `name`, which hands `inputs` and the kernel to its namesake in the runtime.
    fn method(
        &self,
        doc: &str,
        module: &str,
        name: &str,
        inputs: &[&Input],
        output: &TokenStream,
    ) -> TokenStream {
        let Self { function, .. } = *self;
        let Function { visibility, signature, .. } = function;
        let (private, unsafety) = (private(signature.span()), function.unsafety());
        let (generics, where_clause) = (&signature.generics, &signature.generics.where_clause);
        let (module, name, stream) = (hygienic(module), hygienic(name), hygienic("stream"));
        let input_names: Vec<_> = inputs.iter().map(|(name, _)| hygienic(name)).collect();
        let input_types = inputs.iter().map(|(_, ty)| ty);

        let (leading, params) = function.arguments.split_at(self.leading);
        let (kernel_name, options) = (signature.ident.unraw().to_string(), self.options.fields());
        let param_names = params.iter().map(|param| param.unraw().to_string());
        let patterns = params.iter().zip(self.types).map(|(param, ty)| match owned_part(ty) {
            Some(_) => quote!(#private::OwnedPart(#param)),
            None => quote!(#param),
        });
        let (types, twin) = (self.param_types(), free_twin_name(&signature.ident));
        let call = function.forward_to(quote!(Self::#twin));
        quote! {
            #[doc = #doc]
            #[allow(dead_code, clippy::missing_safety_doc, clippy::type_complexity)]
            #visibility #unsafety fn #name #generics(
                #stream: &#private::Stream,
                #(#input_names: #input_types),*
            ) -> #private::Result<#output> #where_clause {
                #private::launch::#module::#name(
                    #stream,
                    &const { #private::Signature {
                        name: #kernel_name,
                        params: &[#(#param_names),*],
                        #options
                    } },
                    #[inline(always)] |#(#leading,)* (#(#patterns,)*): (#(#types,)*)| #call,
                    #(#input_names),*
                )
            }
        }
    }
}
