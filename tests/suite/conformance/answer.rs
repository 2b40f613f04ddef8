//! Whether two answers are the same. It walks the BSON itself, so that no type or repeated name is lost in decoding.

use aggrow_value::Type;
use aggrow_value::bson::Elements;

/// Doubles may differ by this part of their size.
const TOLERANCE: f64 = 1e-14;

/// What MongoDB leaves open in an answer.
#[derive(Clone, Copy, Default)]
pub struct Freedom {
    pub document_order: bool,
    pub item_order: bool,
}

#[derive(Debug)]
enum Node<'a> {
    Double(f64),
    Nan(Type),
    Object(Vec<(&'a [u8], Node<'a>)>),
    Array(Vec<Node<'a>>),
    Other(Type, &'a [u8]),
}

impl<'a> Node<'a> {
    fn new(kind: Type, payload: &'a [u8], freedom: Freedom) -> Node<'a> {
        let children = || {
            Elements::of(payload).unwrap().map(|element| {
                let element = element.unwrap();
                (
                    element.name,
                    Node::new(element.kind, element.payload, freedom),
                )
            })
        };
        match kind {
            Type::Double => match f64::from_le_bytes(payload.try_into().unwrap()) {
                number if number.is_nan() => Node::Nan(kind),
                number => Node::Double(number),
            },
            Type::Decimal if payload[15] & 0x7C == 0x7C => Node::Nan(kind),
            Type::Object => Node::Object(children().collect()),
            Type::Array => Node::array(children().map(|(_, item)| item), freedom.item_order),
            _ => Node::Other(kind, payload),
        }
    }

    fn array(items: impl Iterator<Item = Node<'a>>, any_order: bool) -> Node<'a> {
        let mut items: Vec<_> = items.collect();
        if any_order {
            items.sort_by_cached_key(|item| format!("{item:?}"));
        }
        Node::Array(items)
    }
}

impl PartialEq for Node<'_> {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Node::Double(a), Node::Double(b)) if a.is_finite() && b.is_finite() => {
                a.signum() == b.signum() && (a - b).abs() <= TOLERANCE * a.abs().max(b.abs())
            }
            (Node::Double(a), Node::Double(b)) => a == b,
            (Node::Nan(a), Node::Nan(b)) => a == b,
            (Node::Object(a), Node::Object(b)) => a == b,
            (Node::Array(a), Node::Array(b)) => a == b,
            (Node::Other(a_kind, a), Node::Other(b_kind, b)) => a_kind == b_kind && a == b,
            _ => false,
        }
    }
}

/// Types, field order and the sign of zero count.
pub fn same_documents(left: &[&[u8]], right: &[&[u8]], freedom: Freedom) -> bool {
    let [left, right] = [left, right].map(|documents| {
        let nodes = documents
            .iter()
            .map(|document| Node::new(Type::Object, document, freedom));
        Node::array(nodes, freedom.document_order)
    });
    left == right
}

#[test]
fn only_what_is_left_open_may_differ() {
    use crate::harness::{split_documents, to_bson};

    let arena = aggrow_value::Arena::new();
    let same = |left: &str, right: &str, freedom| {
        let [left, right] = [left, right].map(|text| to_bson(crate::inputs::parse(text, &arena)));
        same_documents(&split_documents(&left), &split_documents(&right), freedom)
    };
    let exact = Freedom::default();
    for (left, right) in [
        ("[{a: 1}]", "[{a: Long(1)}]"),
        ("[{a: 1}]", "[{a: 1.0}]"),
        ("[{a: 1}]", "[{b: 1}]"),
        ("[{a: 1}]", "[{a: 1}, {a: 1}]"),
        ("[{a: null}]", "[{}]"),
        ("[{a: 1, b: 2}]", "[{b: 2, a: 1}]"),
        ("[{a: 0.0}]", "[{a: -0.0}]"),
        ("[{a: 1.0}]", "[{a: 1.0000000000001}]"),
        ("[{a: Infinity}]", "[{a: 1e308}]"),
        ("[{a: NaN}]", "[{a: Decimal128('NaN')}]"),
        ("[{a: Decimal128('1.0')}]", "[{a: Decimal128('1.00')}]"),
    ] {
        assert!(
            same(left, left, exact) && !same(left, right, exact),
            "{left} and {right}"
        );
    }
    assert!(same("[{a: 0.3}]", "[{a: 0.30000000000000004}]", exact));

    let any_documents = Freedom {
        document_order: true,
        ..exact
    };
    let any_items = Freedom {
        item_order: true,
        ..exact
    };
    let verdicts =
        |left, right| [exact, any_documents, any_items].map(|freedom| same(left, right, freedom));
    assert_eq!(
        verdicts("[{a: 1}, {a: 2}]", "[{a: 2}, {a: 1}]"),
        [false, true, false]
    );
    assert_eq!(
        verdicts("[{a: [1, 2]}]", "[{a: [2, 1]}]"),
        [false, false, true]
    );
}
