//! The code for all of an entity's keys: their constants, their checks, and the functions that fill them in.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::Type;
use syn::spanned::Spanned;

use crate::declaration::{Declaration, Index};
use crate::field::Field;
use crate::key::Key;
use crate::key_form::Part;

/// The constants and functions that go in the entity's `impl`.
pub fn items(entity: &Declaration) -> TokenStream {
    let definitions = all_keys(entity).map(|key| key.definition());
    let queries = owners(entity).enumerate().map(|(position, index)| query_function(entity, index, position));
    let (visibility, (signature, borrows)) = (&entity.visibility, parameters(entity, entity.keys.parts()));
    let mut filled = Key::of(entity, None).map(|key| filled(&key));
    let (partition, sort) = (filled.next(), optional(filled.next()));
    quote! {
        #(#definitions)*

        /// The primary key of one such entity.
        #visibility fn key(#signature) -> ::evenkeel_table::Key<Self> {
            #borrows
            ::evenkeel_table::codec::key(#partition, #sort)
        }

        #(#queries)*
    }
}

/// Checks, at compile time, that the declaration fits its table and its indexes.
pub fn assertions(entity: &Declaration) -> TokenStream {
    let table = &entity.table;
    let mut assertions: TokenStream = all_keys(entity).map(|key| key.assertions()).collect();
    for index in owners(entity) {
        let (keys, argument) = (index.map_or(&entity.keys, |index| &index.keys), index_argument(index));
        let span = index.map_or(table.span(), |index| index.constant.span());
        let (partitions, sorts) = (keys.partition.len().max(1), keys.sort.len());
        let problem = match sorts {
            0 => "this has a sort key, so the entity must declare `sort`",
            _ => "the index's sort key has more attributes; give each, as in `sort = [status, total]`",
        };
        assertions.extend(quote_spanned! {span=>
            const _: () = assert!(
                ::evenkeel_table::codec::KeyAttribute::sort_of::<#table>(#argument, #sorts).is_none(),
                #problem,
            );
            const _: () = assert!(
                ::evenkeel_table::codec::KeyAttribute::partition_of::<#table>(#argument, #partitions).is_none(),
                "the index's partition key has more attributes; give each, as in `partition = [tenant, region]`",
            );
        });
        if let Some(Index { constant, .. }) = index {
            let (holds, problem) = match keys.partition.is_empty() {
                false => (quote!(!), "a local index has the table's partition key, so declare only `sort`"),
                true => (quote!(), "this index is global, so the entity must declare `partition`"),
            };
            assertions.extend(quote_spanned! {span=>
                const _: () = assert!(#holds ::evenkeel_table::codec::is_local(#constant), #problem);
            });
        }
    }
    assertions
}

/// Each field once, in the order of the parts.
pub fn distinct_fields<'a>(entity: &'a Declaration, parts: impl Iterator<Item = &'a Part>) -> Vec<&'a Field> {
    let mut fields = Vec::<&Field>::new();
    for field in parts.filter_map(|part| entity.field_of(part)) {
        if !fields.iter().any(|earlier| earlier.ident == field.ident) {
            fields.push(field);
        }
    }
    fields
}

pub fn optional(value: Option<TokenStream>) -> TokenStream {
    value.map_or(quote!(None), |value| quote!(Some(#value)))
}

/// The table, which is `None`, and then each index.
fn owners(entity: &Declaration) -> impl Iterator<Item = Option<&Index>> {
    [None].into_iter().chain(entity.indexes.iter().map(Some))
}

fn all_keys(entity: &Declaration) -> impl Iterator<Item = Key<'_>> {
    owners(entity).flat_map(|index| Key::of(entity, index))
}

pub fn index_argument(index: Option<&Index>) -> TokenStream {
    optional(index.map(|Index { constant, .. }| quote!(#constant)))
}

fn filled(key: &Key) -> TokenStream {
    let (constant, values) = (key.constant(), key.values());
    quote!((&#constant, #values))
}

/// A function's parameters for these key parts, and the statements that borrow them.
fn parameters<'a>(
    entity: &'a Declaration,
    parts: impl Iterator<Item = &'a Part> + Clone,
) -> (TokenStream, TokenStream) {
    let (mut signature, mut borrows) = (TokenStream::new(), TokenStream::new());
    for field in distinct_fields(entity, parts.clone()) {
        let (ident, ty) = (&field.ident, field.value_type());
        if matches!(ty, Type::Path(path) if path.path.is_ident("String")) {
            signature.extend(quote!(#ident: &str,));
        } else {
            signature.extend(quote!(#ident: impl ::core::borrow::Borrow<#ty>,));
            borrows.extend(quote!(let #ident: &#ty = ::core::borrow::Borrow::borrow(&#ident);));
        }
    }
    for method in parts.filter(|part| part.is_method) {
        signature.extend(quote!(#method: impl ::evenkeel_table::KeyPart,));
    }
    (signature, borrows)
}

/// `position` is that among the [`owners`].
fn query_function(entity: &Declaration, index: Option<&Index>, position: usize) -> TokenStream {
    let visibility = &entity.visibility;
    let name = index.map_or(format_ident!("query"), |index| index.query.clone());
    let partition = Vec::from_iter(Key::partition_of(entity, index));
    let (signature, borrows) = parameters(entity, partition.iter().flat_map(|key| key.form.parts()));
    let keys = position.checked_sub(1).map_or(quote!(primary), |position| quote!(indexes[#position]));
    let values = partition.iter().map(Key::values);
    quote! {
        /// The entities of this type under one partition key.
        #visibility fn #name(#signature) -> ::evenkeel_table::Query<Self> {
            #borrows
            ::evenkeel_table::codec::query(&<Self as ::evenkeel_table::Entity>::DECLARATION.#keys, &[#(#values),*])
        }
    }
}
