//! One key attribute of an entity, and the constant that declares it.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::Ident;

use crate::checks::always_holds;
use crate::declaration::{Declaration, Index, Keys};
use crate::field::Field;
use crate::key_form::{KeyForm, Part, Segment, Spelling, Style};
use crate::keys::{index_argument, optional};

/// One key attribute of the table or of an index.
#[derive(Clone, Copy)]
pub struct Key<'a> {
    entity: &'a Declaration,
    index: Option<&'a Index>,
    pub is_sort: bool,
    /// Which of the key's attributes it is.
    attribute: usize,
    pub form: &'a KeyForm,
}

impl<'a> Key<'a> {
    pub fn of(entity: &'a Declaration, index: Option<&'a Index>) -> impl Iterator<Item = Self> {
        let Keys { partition, sort } = index.map_or(&entity.keys, |index| &index.keys);
        [(false, partition), (true, sort)].into_iter().flat_map(move |(is_sort, forms)| {
            forms.iter().enumerate().map(move |(attribute, form)| Self {
                entity,
                index,
                is_sort,
                attribute,
                form,
            })
        })
    }

    /// A local index has the table's.
    pub fn partition_of(entity: &'a Declaration, index: Option<&'a Index>) -> impl Iterator<Item = Self> {
        Self::of(entity, index.filter(|index| !index.keys.partition.is_empty())).filter(|key| !key.is_sort)
    }

    /// The index's keys that the entity has to write.
    pub fn composed(entity: &'a Declaration, index: &'a Index) -> impl Iterator<Item = Self> {
        Self::of(entity, Some(index)).filter(Self::is_composed)
    }

    /// The key that a field with no attribute is read back from, and the position of its part there.
    /// Of two places the later is taken, since a sort key holds more of a time than a partition key does.
    pub fn source_of(entity: &'a Declaration, field: &Field) -> Option<(Self, usize)> {
        let index = entity.indexes.iter().find(|index| always_holds(entity, index, field));
        let keys = Self::of(entity, index.filter(|_| !entity.keys.uses(&field.ident)));
        let parts = keys
            .flat_map(|key| key.form.parts().enumerate().map(move |(position, part)| (key, position, part)));
        let own = parts.filter(|(_, _, part)| part.is_field(&field.ident) && !entity.has_attribute(field));
        own.last().map(|(key, position, _)| (key, position))
    }

    /// The path of its constant.
    pub fn constant(&self) -> TokenStream {
        let (entity, name) = (&self.entity.ident, self.name());
        quote!(#entity::#name)
    }

    /// Its parts, which are in scope as local variables.
    pub fn values(&self) -> TokenStream {
        let values = self.form.parts().map(|part| {
            let local = self.entity.field_of(part).map_or(&part.ident, |field| &field.ident);
            quote_spanned!(part.ident.span()=> &#local)
        });
        quote!(&[#(#values),*])
    }

    /// The field that is read back from the part at this position, if any is.
    pub fn field_read_from(&self, position: usize) -> Option<&'a Field> {
        let field = self.entity.field_of(self.form.parts().nth(position)?)?;
        let (source, at) = Self::source_of(self.entity, field)?;
        (std::ptr::eq(source.form, self.form) && at == position).then_some(field)
    }

    fn is_composed(&self) -> bool {
        self.index.is_none_or(|index| self.entity.composed(index).any(|form| std::ptr::eq(form, self.form)))
    }

    fn name(&self) -> Ident {
        let owner = self.index.map(|index| format_ident!("_{}", index.query).to_string().to_uppercase());
        let role = if self.is_sort { "SORT" } else { "PARTITION" };
        format_ident!("__{role}_{}{}", self.attribute, owner.unwrap_or_default())
    }

    pub fn definition(&self) -> TokenStream {
        let (table, index, name) = (&self.entity.table, index_argument(self.index), self.name());
        let missing = match (self.is_sort, self.attribute) {
            (true, 0) => "this table or index has no sort key",
            _ => "the index's key has fewer attributes than this",
        };
        let (missing, at) = (quote_spanned!(self.form.span=> panic!(#missing)), self.attribute);
        let key_of = if self.is_sort { quote!(sort_of) } else { quote!(partition_of) };
        let attribute =
            quote!(match KeyAttribute::#key_of::<#table>(#index, #at) { Some(key) => key, None => #missing });
        let is_lowercase = self.entity.has_lowercase_keys && self.form.style == Style::Template;
        let style = match self.form.style {
            Style::List => quote!(List),
            _ if !self.is_composed() => quote!(Attribute),
            _ if is_lowercase => quote!(Lowercase),
            _ => quote!(Template),
        };
        let mut position = 0;
        let segments = self.form.segments.iter().enumerate().map(|(at, segment)| match segment {
            Segment::Literal(text) => {
                let text = if is_lowercase { text.to_lowercase() } else { text.clone() };
                quote!(Segment::Literal(#text))
            }
            Segment::Part(part) => {
                // A list writes every value in its own way.
                let field = self.entity.field_of(part).filter(|_| self.form.style != Style::List);
                let own = field.and_then(|field| field.spelling.as_ref());
                let (name, spelling) =
                    (part.ident.to_string(), Spelling::tokens(part.spelling.as_ref().or(own)));
                let (is_source, forbidden) =
                    (self.field_read_from(position).is_some(), self.forbidden_in(at, part));
                let is_whole = is_source
                    || own.is_some_and(|own| part.spelling.as_ref().is_none_or(|it| it.is_as_fine_as(own)));
                let is_time = matches!(part.spelling, Some(Spelling::Time(_) | Spelling::Epoch { .. }));
                let finer =
                    optional(field.filter(|_| is_time && !is_whole).map(|field| self.finer_time(field)));
                let kind = self.kind_of(part);
                position += 1;
                quote!(Segment::Part(Part {
                    name: #name, kind: #kind, spelling: #spelling, is_source: #is_source, is_whole: #is_whole,
                    finer: #finer, forbidden: #forbidden,
                }))
            }
        });
        quote! {
            const #name: ::evenkeel_table::codec::DeclaredKey = {
                #[allow(unused_imports)]
                use ::evenkeel_table::codec::{DeclaredKey, KeyAttribute, Part, Pattern, Segment, Style};
                DeclaredKey(#attribute, Pattern { segments: &[#(#segments),*], style: Style::#style })
            };
        }
    }

    fn finer_time(&self, field: &Field) -> TokenStream {
        let (entity, name, ty) = (&self.entity.ident, &field.name, field.value_type());
        let (attribute, read) = match Self::source_of(self.entity, field) {
            Some((key, position)) => {
                let key = key.constant();
                (quote!(#key.name()), quote!(#key.time::<#entity, #ty>(item, #position)))
            }
            None => {
                let spelling = Spelling::tokens(field.spelling.as_ref());
                (quote!(#name), quote!(::evenkeel_table::codec::time(item, #name, #spelling)))
            }
        };
        quote!(::evenkeel_table::codec::FinerTime { attribute: || #attribute, read: |item| #read })
    }

    fn kind_of(&self, part: &Part) -> TokenStream {
        let (entity, span) = (&self.entity.ident, part.ident.span());
        match self.entity.field_of(part).map(Field::value_type) {
            Some(ty) => quote_spanned!(span=> <#ty as ::evenkeel_table::KeyPart>::kind),
            None => quote_spanned!(span=> || ::evenkeel_table::codec::kind_of::<#entity, _>(|it| it.#part())),
        }
    }

    /// Only `#` and `|` count. Ids and times often hold `-`, `_` or `:`, and their items must not be passed over.
    fn forbidden_in(&self, at: usize, part: &Part) -> TokenStream {
        let (before, after) = self.form.segments.split_at(at);
        let is_last = after[1..].iter().all(|next| matches!(next, Segment::Part(_)));
        let table = &self.entity.table;
        match before.last() {
            Some(Segment::Literal(text))
                if text.ends_with(['#', '|']) && is_last && self.index.is_none() && !part.holds_anything =>
            {
                let separator = text.chars().last();
                quote!(if <#table as ::evenkeel_table::Schema>::TYPE_ATTRIBUTE.is_none() { Some(#separator) } else { None })
            }
            _ => quote!(None),
        }
    }

    pub fn assertions(&self) -> TokenStream {
        let (constant, span) = (self.constant(), self.form.span);
        let mut assertions = quote_spanned! {span=>
            const _: () = assert!(#constant.fits_its_type(), "a Number or Binary key is one field, as in `sort = number`");
        };
        let fields = self.form.parts().filter_map(|part| self.entity.field_of(part));
        for Field { name, .. } in fields.filter(|_| !self.is_composed()) {
            assertions.extend(quote_spanned! {span=>
                const _: () = assert!(
                    #constant.is_named(#name),
                    "the index's key has another name than this field's attribute; rename the field, or use a template",
                );
            });
        }
        assertions
    }
}
