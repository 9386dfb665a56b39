//! The attribute macros that `varco-sdk` re-exports.

use proc_macro::TokenStream;
use quote::{quote, quote_spanned};
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{DeriveInput, Error, FnArg, Ident, ItemFn, LitStr, Token, Type, parse_macro_input};

/// Derives deserialization from `varco.toml` and a JSON Schema for a settings type. Unknown keys
/// are errors, enum variants are `snake_case`, and doc comments become the schema's descriptions.
/// Serde's attributes apply.
#[proc_macro_attribute]
pub fn settings(arguments: TokenStream, item: TokenStream) -> TokenStream {
    parse_macro_input!(arguments as syn::parse::Nothing);
    let item = parse_macro_input!(item as DeriveInput);
    let name = &item.ident;
    quote! {
        #[derive(::varco_sdk::__private::serde::Deserialize)]
        #[derive(::varco_sdk::__private::schemars::JsonSchema)]
        #[serde(crate = "::varco_sdk::__private::serde")]
        #[serde(deny_unknown_fields, rename_all = "snake_case")]
        #[schemars(crate = "::varco_sdk::__private::schemars")]
        #item

        impl ::varco_sdk::SettingsType for #name {}
    }
    .into()
}

/// Exports a function as the crate's policy.
///
/// The function takes a reference to its settings, or to a type that implements `Configure`, and
/// `&Event`. It returns a `Verdict` or a `Result` of one.
///
/// | Argument | Meaning |
/// | --- | --- |
/// | `layers = [Input, Output]` | The layers at which the policy runs by default |
/// | `also = [ToolResult]` | Additional layers that the operator may select |
/// | `name = "…"` | The policy's name. The default is the package name |
#[proc_macro_attribute]
pub fn policy(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let function = parse_macro_input!(item as ItemFn);
    let export = generate_export(arguments, &function).unwrap_or_else(Error::into_compile_error);
    quote!(#function #export).into()
}

fn generate_export(
    arguments: TokenStream,
    function: &ItemFn,
) -> syn::Result<proc_macro2::TokenStream> {
    let mut layers = Vec::new();
    let mut optional_layers = Vec::new();
    let mut name = quote!(env!("CARGO_PKG_NAME"));
    syn::meta::parser(|argument| {
        if argument.path.is_ident("name") {
            let literal: LitStr = argument.value()?.parse()?;
            name = quote!(#literal);
            return Ok(());
        }
        let list = match argument.path.get_ident() {
            Some(key) if key == "layers" => &mut layers,
            Some(key) if key == "also" => &mut optional_layers,
            _ => return Err(argument.error("expected `layers`, `also` or `name`")),
        };
        let names;
        let value = argument.value()?;
        syn::bracketed!(names in value);
        list.extend(Punctuated::<Ident, Token![,]>::parse_terminated(&names)?);
        Ok(())
    })
    .parse(arguments)?;
    if layers.is_empty() {
        let message = "`layers` must list at least one layer, as in `#[policy(layers = [Input])]`";
        return Err(Error::new(proc_macro2::Span::call_site(), message));
    }

    let state = get_state_type(function)?;
    let check = &function.sig.ident;
    let call = quote_spanned! {function.sig.output.span()=>
        ::varco_sdk::__private::IntoVerdict::into_result(#check(state, event))
    };
    Ok(quote! {
        /// The definition of this crate's policy, for the host and `varco_sdk::testing`.
        #[doc(hidden)]
        pub const POLICY: ::varco_sdk::Definition = ::varco_sdk::Definition {
            name: #name,
            version: env!("CARGO_PKG_VERSION"),
            summary: env!("CARGO_PKG_DESCRIPTION"),
            layers: &[#(::varco_sdk::Layer::#layers),*],
            also: &[#(::varco_sdk::Layer::#optional_layers),*],
            schema: ::varco_sdk::__private::generate_schema::<#state>,
            configure: |settings, setup| {
                ::varco_sdk::__private::configure_policy::<#state>(settings, setup, |state, event| {
                    #call
                })
            },
        };
        ::varco_sdk::__export!(POLICY);
    })
}

/// Returns `T` for a function whose first parameter has the type `&T`.
fn get_state_type(function: &ItemFn) -> syn::Result<&Type> {
    let inputs = &function.sig.inputs;
    if inputs.len() == 2
        && let Some(FnArg::Typed(first)) = inputs.first()
        && let Type::Reference(reference) = &*first.ty
    {
        return Ok(&reference.elem);
    }
    let message =
        "a policy function must have the parameters `(settings: &Settings, event: &Event)`";
    Err(Error::new(function.sig.paren_token.span.join(), message))
}
