//! The constant that holds a declaration as data.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Attribute, Expr, ExprLit, Lit};

use crate::declaration::{Declaration, Index};
use crate::field::{Field, Role, argument_of};
use crate::key::Key;
use crate::key_form::Spelling;
use crate::keys::{distinct_fields, index_argument, optional};

pub fn constant(entity: &Declaration, type_name: &str) -> TokenStream {
    let (ident, name, summary) = (&entity.ident, entity.ident.to_string(), &entity.summary);
    let (primary, indexes) =
        (keys(entity, None), entity.indexes.iter().map(|index| keys(entity, Some(index))));
    let fields = entity.attributes().map(field);
    let composed =
        entity.indexes.iter().flat_map(|index| Key::composed(entity, index)).map(|key| key.constant());
    quote! {
        const DECLARATION: &'static ::evenkeel_table::codec::Declaration = &::evenkeel_table::codec::Declaration {
            name: #name,
            type_id: ::core::any::TypeId::of::<#ident>,
            type_name: #type_name,
            summary: #summary,
            primary: #primary,
            indexes: &[#(#indexes),*],
            fields: &[#(#fields),*],
            composed: &[#(#composed.name()),*],
            has_shape: #ident::__has_shape,
            rewrite: ::evenkeel_table::codec::rewrite::<#ident>,
        };
    }
}

/// The first paragraph of a doc comment, on one line.
pub fn summary(attributes: &[Attribute]) -> String {
    let line = |attribute: &Attribute| match &attribute.meta.require_name_value().ok()?.value {
        Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) => Some(text.value().trim().to_owned()),
        _ => None,
    };
    let lines = attributes.iter().filter(|attribute| attribute.path().is_ident("doc")).filter_map(line);
    Vec::from_iter(lines.take_while(|line| !line.is_empty())).join(" ")
}

fn keys(entity: &Declaration, index: Option<&Index>) -> TokenStream {
    let query = index.map_or("query".into(), |index| index.query.to_string());
    let partition = Key::partition_of(entity, index).map(|key| key.constant());
    let sort = Key::of(entity, index).filter(|key| key.is_sort).map(|key| key.constant());
    let fields = distinct_fields(entity, index.iter().flat_map(|index| index.keys.parts())).into_iter();
    let needs = fields.filter(|field| field.is_optional()).map(|field| field.ident.to_string());
    let when = index.and_then(|index| index.when.as_ref()).map(ToString::to_string);
    let (index, when) = (index_argument(index), optional(when.map(|when| quote!(#when))));
    quote! {
        ::evenkeel_table::codec::Keys {
            query: #query,
            index: #index,
            partition: &[#(#partition),*],
            sort: &[#(#sort),*],
            needs: &[#(#needs),*],
            when: #when,
        }
    }
}

fn field(field: &Field) -> TokenStream {
    let (name, ty, member) = (&field.name, field.value_type(), argument_of("Set", field.value_type()));
    let attribute_type = match (&field.spelling, member) {
        (Some(Spelling::Time(_)), _) => quote!(attribute_type::<::std::string::String>),
        (Some(_), _) => quote!(attribute_type::<i64>),
        (None, Some(member)) => quote!(set_type::<#member>),
        (None, None) => quote!(attribute_type::<#ty>),
    };
    let is_optional = field.is_optional() || field.is_defaulted || member.is_some();
    let role = match field.role {
        Role::Plain => quote!(Plain),
        Role::Version => quote!(Version),
        Role::Expiry { hides } => quote!(Expiry { hides: #hides }),
    };
    quote! {
        ::evenkeel_table::codec::Field {
            attribute: #name,
            attribute_type: ::evenkeel_table::codec::#attribute_type,
            is_optional: #is_optional,
            role: ::evenkeel_table::codec::Role::#role,
        }
    }
}
