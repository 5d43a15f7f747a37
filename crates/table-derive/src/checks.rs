//! Mistakes that a declaration shows by itself. Those that need its table are asserted in `keys`.

use quote::ToTokens;
use syn::{Error, Result};

use crate::declaration::{Declaration, Index};
use crate::field::{Field, Role, StoredIn};
use crate::key_form::{KeyForm, Part, Style};

pub fn check(entity: &Declaration) -> Result<()> {
    for keys in [&entity.keys].into_iter().chain(entity.indexes.iter().map(|index| &index.keys)) {
        keys.forms().try_for_each(|form| check_form(entity, form))?;
        if let Some(suffix) = keys.sort.iter().flat_map(KeyForm::parts).find(|part| part.is_suffix()) {
            return refuse(suffix, "only a partition key can have a suffix");
        }
    }
    if let Some(second) = entity.keys.partition.get(1).or(entity.keys.sort.get(1)) {
        return Err(Error::new(second.span, "only a global index's key can have several attributes"));
    }
    for part in entity.keys.parts() {
        match entity.field_of(part) {
            None => return refuse(part, "only an index key can call a method"),
            Some(field) if field.is_optional() => return refuse(part, "only an index key can be optional"),
            Some(_) => {}
        }
    }
    for index in &entity.indexes {
        if let Some(when) = index.when.as_ref().filter(|_| entity.composed(index).next().is_none()) {
            let problem = "an item is in this index whenever it has the attributes; make one an `Option`";
            return refuse(when, problem);
        }
    }
    let mut projected = entity.projections.iter().flat_map(|projection| &projection.fields);
    if let Some(unknown) = projected.find(|ident| entity.field(ident).is_none()) {
        return refuse(unknown, "the struct has no such field");
    }
    entity.fields.iter().try_for_each(|field| check_field(entity, field))
}

fn check_form(entity: &Declaration, form: &KeyForm) -> Result<()> {
    if form.style == Style::List && entity.has_lowercase_keys {
        return Err(Error::new(form.span, "`lowercase_keys` needs keys that are templates"));
    }
    for part in form.parts().filter(|part| !part.is_method) {
        let Some(field) = entity.field_of(part) else {
            return refuse(part, &format!("the struct has no field `{}`", part.ident));
        };
        let is_time = field.holds("Timestamp") || field.holds("DateTime");
        if form.style != Style::List && is_time && part.spelling.is_none() && field.spelling.is_none() {
            let hint = r#"add `#[entity(spelling = "%FT%TZ")]` to the field, or a format to the template"#;
            return refuse(part, &format!("say how the table spells `{}`: {hint}", part.ident));
        }
    }
    Ok(())
}

fn check_field(entity: &Declaration, field: &Field) -> Result<()> {
    let is_other_integer = ["u8", "u16", "u32", "i32", "i64"].iter().any(|it| field.holds(it));
    if field.role == Role::Version && (field.is_optional() || is_other_integer) {
        return refuse(&field.ty, "a version is a `u64`");
    }
    if entity.has_attribute(field) {
        let first = entity.attributes().find(|other| other.name == field.name);
        return match first.filter(|first| first.ident != field.ident) {
            Some(first) => refuse(&field.ident, &format!("`{}` is stored under this name too", first.ident)),
            None => Ok(()),
        };
    }
    if field.stored != Some(StoredIn::Key) {
        return Ok(());
    }
    if entity.has_lowercase_keys || field.role != Role::Plain {
        return refuse(&field.ident, "this field cannot be read back from a key");
    }
    let is_in_an_index = entity.indexes.iter().any(|index| always_holds(entity, index, field));
    if !entity.keys.uses(&field.ident) && !is_in_an_index {
        return refuse(&field.ident, "no key always holds this field, so its value would be lost");
    }
    Ok(())
}

/// Whether the index's keys have the field, and are written whenever it has a value.
pub fn always_holds(entity: &Declaration, index: &Index, field: &Field) -> bool {
    let is_in_the_way =
        |part: &Part| !part.is_field(&field.ident) && entity.field_of(part).is_some_and(Field::is_optional);
    index.keys.uses(&field.ident)
        && index.when.is_none()
        && !entity.composed(index).flat_map(KeyForm::parts).any(is_in_the_way)
}

fn refuse(place: impl ToTokens, problem: &str) -> Result<()> {
    Err(Error::new_spanned(place, problem))
}
