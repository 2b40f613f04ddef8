"""Results as the tables of other libraries. Each module but `schema` imports its library."""

# PyMongoArrow's names for BSON's types, and two of aggrow's own.
OBJECT_ID = "pymongoarrow.objectid"
DECIMAL128 = "pymongoarrow.decimal128"
BINARY = "pymongoarrow.binary"
ANY_VALUE = "aggrow.value"
DECIMAL_TEXT = "aggrow.decimal_text"

NAME_KEY = b"ARROW:extension:name"
PARAMETERS_KEY = b"ARROW:extension:metadata"
