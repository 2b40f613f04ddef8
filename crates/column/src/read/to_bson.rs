//! Output, and objects too irregular for columns, need rows as BSON. They are written straight from their columns, with
//! no value built in between.

use aggrow_value::{Type, Value, bson};

use crate::layout::column::split_other;
use crate::{Builder, Column, Dictionary};

impl Column {
    /// Appends the BSON payload of a row, and gives its type. A missing value appends nothing.
    pub fn write_bson(&self, row: usize, out: &mut Vec<u8>) -> Type {
        let value = match self {
            Column::Constant(constant, _) => constant.get(),
            Column::Bool(array) => Value::Bool(array.value(row)),
            Column::Int(array) => Value::Int(array.values()[row]),
            Column::Long(array) => Value::Long(array.values()[row]),
            Column::Double(array) => Value::Double(array.values()[row]),
            Column::Date(array) => Value::Date(array.values()[row]),
            Column::String(array) => Value::String(array.value(row)),
            Column::Dictionary(Dictionary { codes, values }) => {
                Value::String(values.value(codes[row] as usize))
            }
            Column::ObjectId(ids) => Value::ObjectId(ids.values()[row]),
            Column::Decimal(decimals) => Value::Decimal(decimals.decimal(row)),
            Column::Mixed(mixed) => {
                let (child, row) = mixed.locate(row);
                return child.write_bson(row, out);
            }
            Column::Document(documents) => {
                out.extend_from_slice(documents.value(row));
                return Type::Object;
            }
            Column::Other(others) => {
                let (kind, payload) = split_other(others.value(row));
                out.extend_from_slice(payload);
                return kind;
            }
            Column::Object(objects) => {
                let start = bson::begin_document(out);
                for (name, child) in objects.fields_of(row) {
                    child.write_element(row, out, |out| {
                        bson::begin_element(out, Type::Missing, name)
                    });
                }
                bson::end_document(out, start);
                return Type::Object;
            }
            Column::Array(arrays) => {
                let start = bson::begin_document(out);
                for (index, item) in arrays.range(row).enumerate() {
                    arrays.shared_items().write_element(item, out, |out| {
                        bson::write_index(out, Type::Missing, index)
                    });
                }
                bson::end_document(out, start);
                return Type::Array;
            }
        };
        bson::write_value(out, value);
        value.type_of()
    }

    /// The type is known only once the payload is written, so it is filled in afterwards.
    #[inline]
    fn write_element(&self, row: usize, out: &mut Vec<u8>, write_name: impl FnOnce(&mut Vec<u8>)) {
        let start = out.len();
        write_name(out);
        match self.write_bson(row, out) {
            Type::Missing => out.truncate(start),
            kind => out[start] = kind as u8,
        }
    }

    /// The same values, with objects as BSON.
    pub(crate) fn closed(&self) -> Column {
        self.map_parts(|part| {
            let Column::Object(objects) = part else {
                return part.clone();
            };
            let mut builder = Builder::default();
            for row in 0..objects.len {
                builder.push_document(|out| part.write_bson(row, out));
            }
            builder.finish()
        })
    }
}
