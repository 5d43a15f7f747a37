//! What a field is called in an item, by serde's `rename_all` rules.

use syn::ext::IdentExt;
use syn::{Error, Ident, LitStr, Result};

#[derive(Clone, Copy)]
pub struct Naming(fn(&str) -> String);

impl Naming {
    pub const UNCHANGED: Self = Self(str::to_owned);

    pub fn parse(rule: &LitStr) -> Result<Self> {
        Ok(Self(match rule.value().as_str() {
            "lowercase" | "snake_case" => str::to_owned,
            "UPPERCASE" | "SCREAMING_SNAKE_CASE" => str::to_ascii_uppercase,
            "kebab-case" => |name| name.replace('_', "-"),
            "SCREAMING-KEBAB-CASE" => |name| name.replace('_', "-").to_ascii_uppercase(),
            "PascalCase" => pascal_case,
            "camelCase" => |name| with_first(&pascal_case(name), char::to_ascii_lowercase),
            _ => {
                let expected = r#"expected one of serde's rules, such as "PascalCase" or "camelCase""#;
                return Err(Error::new_spanned(rule, expected));
            }
        }))
    }

    pub fn apply(self, field: &Ident) -> String {
        self.0(&field.unraw().to_string())
    }
}

/// Serde's rules start from `PascalCase` for a variant, where they start from `snake_case` for a field.
pub fn variant_name(variant: &Ident, rule: Option<&LitStr>) -> Result<String> {
    let name = variant.unraw().to_string();
    let Some(rule) = rule else { return Ok(name) };
    let in_snake_case = |(at, letter): (usize, char)| {
        (at > 0 && letter.is_uppercase()).then_some('_').into_iter().chain([letter.to_ascii_lowercase()])
    };
    Ok(match rule.value().as_str() {
        "lowercase" => name.to_ascii_lowercase(),
        "UPPERCASE" => name.to_ascii_uppercase(),
        "PascalCase" => name,
        "camelCase" => with_first(&name, char::to_ascii_lowercase),
        _ => Naming::parse(rule)?.0(&String::from_iter(name.char_indices().flat_map(in_snake_case))),
    })
}

/// The name of the constant that stands for a field.
pub fn constant_name(field: &Ident) -> Ident {
    Ident::new(&field.unraw().to_string().to_uppercase(), field.span())
}

fn pascal_case(name: &str) -> String {
    name.split('_').map(|word| with_first(word, char::to_ascii_uppercase)).collect()
}

fn with_first(word: &str, change: fn(&char) -> char) -> String {
    let mut letters = word.chars();
    letters.next().iter().map(change).chain(letters).collect()
}
