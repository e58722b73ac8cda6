//! An owned copy of a span's fields.
//!
//! A field borrows the caller's value, whose `Debug` or `Display` code may use the caller's
//! thread-locals, and need not be `Send`. So that code runs before the TCB changes.

use std::error::Error;
use std::fmt;

use tracing_core::field::{self, Field, Value, Visit};
use tracing_core::span::Attributes;

/// By the index of the field.
pub(super) struct OwnedFields(Vec<Option<Box<dyn Value + Send + Sync>>>);

impl OwnedFields {
    pub(super) fn new(attributes: &Attributes<'_>) -> OwnedFields {
        let mut fields = OwnedFields(attributes.fields().iter().map(|_| None).collect());
        attributes.record(&mut fields);
        fields
    }

    pub(super) fn to_values(&self) -> Vec<Option<&dyn Value>> {
        self.0.iter().map(|value| value.as_deref().map(|value| value as &dyn Value)).collect()
    }

    fn set(&mut self, field: &Field, value: impl Value + Send + Sync + 'static) {
        self.0[field.index()] = Some(Box::new(value));
    }
}

macro_rules! record_copies {
    ($($method:ident: $type:ty),*) => {$(
        fn $method(&mut self, field: &Field, value: $type) {
            self.set(field, value);
        }
    )*};
}

impl Visit for OwnedFields {
    record_copies!(record_bool: bool, record_f64: f64, record_i64: i64, record_u64: u64);
    record_copies!(record_i128: i128, record_u128: u128);

    fn record_str(&mut self, field: &Field, value: &str) {
        self.set(field, value.to_owned());
    }

    fn record_bytes(&mut self, field: &Field, value: &[u8]) {
        self.set(field, Box::<[u8]>::from(value));
    }

    fn record_error(&mut self, field: &Field, value: &(dyn Error + 'static)) {
        self.set(field, Box::new(ErrorText::new(value)) as Box<dyn Error + Send + Sync>);
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.set(field, field::display(format!("{value:?}")));
    }
}

/// The messages of an error and of its sources.
#[derive(Debug)]
struct ErrorText {
    message: String,
    source: Option<Box<ErrorText>>,
}

impl ErrorText {
    fn new(error: &dyn Error) -> ErrorText {
        ErrorText {
            message: error.to_string(),
            source: error.source().map(ErrorText::new).map(Box::new),
        }
    }
}

impl fmt::Display for ErrorText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for ErrorText {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.source.as_deref().map(|source| source as _)
    }
}
