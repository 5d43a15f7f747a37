//! The applications that a stack can have, alone or together.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Application {
    Dating,
    Sensors,
    Catalog,
}

impl Application {
    pub const ALL: &[Self] = &[Self::Dating, Self::Sensors, Self::Catalog];

    /// Its name in messages and on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Dating => "dating",
            Self::Sensors => "sensors",
            Self::Catalog => "catalog",
        }
    }
}

impl fmt::Display for Application {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
