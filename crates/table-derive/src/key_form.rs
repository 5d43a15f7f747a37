//! The three ways to declare a key: a list of parts, a template, or one bare field.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::meta::ParseNestedMeta;
use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Error, Ident, LitStr, Result, Token, bracketed, parenthesized, token};

pub struct KeyForm {
    pub style: Style,
    pub segments: Vec<Segment>,
    pub span: Span,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    List,
    Template,
    Bare,
}

pub enum Segment {
    Literal(String),
    Part(Part),
}

pub struct Part {
    pub ident: Ident,
    pub is_method: bool,
    pub spelling: Option<Spelling>,
    /// It may hold the separator before it.
    pub holds_anything: bool,
}

#[derive(Clone, PartialEq)]
pub enum Spelling {
    Padded(usize),
    Time(String),
    Epoch { is_millis: bool, is_padded: bool },
    Suffix(String),
}

impl KeyForm {
    /// Reads what follows `partition` or `sort`: one form for each attribute. A second list continues the first.
    pub fn parse_into(meta: &ParseNestedMeta, declared: &mut Vec<Self>) -> Result<()> {
        let forms = Self::parse_all(meta)?;
        match (&mut declared[..], &forms[..]) {
            ([], _) => *declared = forms,
            ([earlier], [form]) if earlier.style == Style::List && form.style == Style::List => {
                earlier.segments.extend(forms.into_iter().flat_map(|form| form.segments));
            }
            _ => return Err(Error::new_spanned(&meta.path, "this key is declared twice")),
        }
        declared.retain(|form| !form.segments.is_empty());
        Ok(())
    }

    fn parse_all(meta: &ParseNestedMeta) -> Result<Vec<Self>> {
        let inside;
        if meta.input.peek(token::Paren) {
            parenthesized!(inside in meta.input);
            let segments = Punctuated::<Segment, Token![,]>::parse_terminated(&inside)?.into_iter().collect();
            return Ok(vec![Self { style: Style::List, segments, span: meta.path.span() }]);
        }
        let value = meta.value()?;
        if !value.peek(token::Bracket) {
            return Ok(vec![value.parse()?]);
        }
        bracketed!(inside in value);
        Ok(Punctuated::<Self, Token![,]>::parse_terminated(&inside)?.into_iter().collect())
    }

    pub fn parts(&self) -> impl Iterator<Item = &Part> + Clone {
        self.segments.iter().filter_map(|segment| match segment {
            Segment::Part(part) => Some(part),
            Segment::Literal(_) => None,
        })
    }

    pub fn uses(&self, field: &Ident) -> bool {
        self.parts().any(|part| part.is_field(field))
    }
}

impl Part {
    fn new(ident: Ident, is_method: bool) -> Self {
        Self { ident, is_method, spelling: None, holds_anything: false }
    }

    pub fn is_field(&self, field: &Ident) -> bool {
        !self.is_method && self.ident.unraw() == field.unraw()
    }

    pub fn is_suffix(&self) -> bool {
        matches!(self.spelling, Some(Spelling::Suffix(_)))
    }

    /// Reads what stands between a template's braces.
    fn in_template(inside: &str, span: Span) -> std::result::Result<Self, String> {
        let (name, spelling) =
            inside.split_once(':').map_or((inside, None), |(name, rest)| (name, Some(rest)));
        let method = name.strip_suffix("()");
        let name = method.unwrap_or(name);
        let ident = syn::parse_str::<Ident>(name).or_else(|_| syn::parse_str(&format!("r#{name}")));
        let mut ident = ident.map_err(|_| format!("`{{{inside}}}` names no field"))?;
        ident.set_span(span);
        let mut part = Self::new(ident, method.is_some());
        let Some(spelling) = spelling else { return Ok(part) };
        let width = spelling.strip_prefix('0').and_then(|width| width.parse().ok());
        let separator =
            spelling.strip_prefix("suffix ").filter(|it| it.ends_with(|last: char| !last.is_ascii_digit()));
        part.holds_anything = spelling == "any";
        part.spelling = (width.filter(|width| *width < 40).map(Spelling::Padded))
            .or(separator.map(|separator| Spelling::Suffix(separator.into())))
            .or(Spelling::of_time(spelling))
            .or(Spelling::padded_epoch(spelling));
        if part.spelling.is_none() && !part.holds_anything {
            let choices = "a width like `06`, a time format like `%FT%T`, `epoch_seconds`, `epoch_millis`, either after `padded_`, `suffix #` or `any`";
            return Err(format!("`{spelling}` is no spelling; expected {choices}"));
        }
        Ok(part)
    }
}

impl Spelling {
    pub fn of_time(text: &str) -> Option<Self> {
        match text {
            "epoch_seconds" => Some(Self::Epoch { is_millis: false, is_padded: false }),
            "epoch_millis" => Some(Self::Epoch { is_millis: true, is_padded: false }),
            _ => text.contains('%').then(|| Self::Time(text.into())),
        }
    }

    fn padded_epoch(text: &str) -> Option<Self> {
        let Self::Epoch { is_millis, .. } = Self::of_time(text.strip_prefix("padded_")?)? else {
            return None;
        };
        Some(Self::Epoch { is_millis, is_padded: true })
    }

    /// Whether it is sure to hold all of a time that the other does.
    pub fn is_as_fine_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Epoch { is_millis, .. }, Self::Epoch { is_millis: other, .. }) => is_millis >= other,
            _ => self == other,
        }
    }

    pub fn tokens(spelling: Option<&Self>) -> TokenStream {
        let variant = match spelling {
            None => quote!(Plain),
            Some(Self::Padded(width)) => quote!(Padded(#width)),
            Some(Self::Time(format)) => quote!(Time(#format)),
            Some(Self::Epoch { is_millis, is_padded }) => {
                quote!(Epoch { is_millis: #is_millis, is_padded: #is_padded })
            }
            Some(Self::Suffix(separator)) => quote!(Suffix(#separator)),
        };
        quote!(::evenkeel_table::codec::Spelling::#variant)
    }
}

impl ToTokens for Part {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        self.ident.to_tokens(tokens);
    }
}

/// A template or a bare field.
impl Parse for KeyForm {
    fn parse(input: ParseStream) -> Result<Self> {
        if input.peek(LitStr) {
            let text: LitStr = input.parse()?;
            let segments =
                template(&text.value(), text.span()).map_err(|problem| Error::new(text.span(), problem))?;
            return Ok(Self { style: Style::Template, segments, span: text.span() });
        }
        let ident: Ident = input.parse()?;
        let span = ident.span();
        Ok(Self { style: Style::Bare, segments: vec![Segment::Part(Part::new(ident, false))], span })
    }
}

/// One entry of a list.
impl Parse for Segment {
    fn parse(input: ParseStream) -> Result<Self> {
        if input.peek(LitStr) {
            return Ok(Self::Literal(input.parse::<LitStr>()?.value()));
        }
        let (ident, is_method) = (input.parse()?, input.peek(token::Paren));
        if is_method {
            let _arguments;
            parenthesized!(_arguments in input);
        }
        Ok(Self::Part(Part::new(ident, is_method)))
    }
}

fn template(mut rest: &str, span: Span) -> std::result::Result<Vec<Segment>, String> {
    let (mut segments, mut literal) = (Vec::new(), String::new());
    while let Some(next) = rest.chars().next() {
        rest = &rest[next.len_utf8()..];
        if matches!(next, '{' | '}') && rest.starts_with(next) {
            rest = &rest[1..];
        } else if next == '}' {
            return Err("this `}` closes nothing; write `}}` for a brace".into());
        } else if next == '{' {
            let inside;
            (inside, rest) = rest.split_once('}').ok_or("a `{` is never closed; write `{{` for a brace")?;
            let part = Part::in_template(inside, span)?;
            if part.is_suffix() && !rest.is_empty() {
                return Err("a suffix must end its key".into());
            }
            if !literal.is_empty() {
                segments.push(Segment::Literal(std::mem::take(&mut literal)));
            } else if !segments.is_empty() && !part.is_suffix() {
                return Err(format!("put a separator before `{{{inside}}}`, or the key cannot be read back"));
            }
            segments.push(Segment::Part(part));
            continue;
        }
        literal.push(next);
    }
    segments.extend((!literal.is_empty()).then_some(Segment::Literal(literal)));
    if segments.is_empty() { Err("a key cannot be empty".into()) } else { Ok(segments) }
}
