//! The archives of `mongodump --archive`.
//!
//! ```text
//! signature, header, {db, collection, metadata} for each collection, END
//! blocks, in any interleaving:   {db, collection, EOF: false}, documents, END
//! for each collection at last:   {db, collection, EOF: true, CRC}, END
//! ```

mod contents;

use std::io::{self, BufRead, BufReader, Read};

use aggrow_value::{
    Arena, Code, Constant, Error, Result, Type, Value, bail, bson, ensure, error, text,
};
pub use contents::{CollectionSize, seekable, size};
use crc::{CRC_64_XZ, Crc, Digest, Table};

use crate::bson::is_possible;
use crate::excerpt::excerpt;
use crate::input::Input;
use crate::input::file::{Content, Stream, io_error};
use crate::series::{BUCKETS_PREFIX, Series};

pub const MAGIC: &[u8] = b"\x6d\xe2\x99\x81";
const END: [u8; 4] = [0xFF; 4];
static CHECKSUM: Crc<u64, Table<16>> = Crc::<u64, Table<16>>::new(&CRC_64_XZ);

pub struct Member {
    pub database: String,
    pub collection: String,
    pub metadata: Constant,
}

pub struct Archive {
    stream: BufReader<Stream>,
    offset: u64,
    /// The document that was read last.
    document: Vec<u8>,
    pub members: Vec<Member>,
}

impl Archive {
    /// Reads as far as the list of collections.
    pub fn new(stream: Stream) -> Result<Archive> {
        let mut archive = Archive {
            stream: BufReader::with_capacity(1 << 16, stream),
            offset: 0,
            document: vec![0; 4],
            members: Vec::new(),
        };
        archive.fill(0)?;
        archive.advance()?;
        while archive.advance()? {
            let arena = Arena::new();
            let entry = archive.decoded(&arena)?;
            let [database, collection, metadata] = ["db", "collection", "metadata"]
                .map(|name| entry.get(name).as_str().unwrap_or_default());
            let metadata = if metadata.is_empty() {
                Value::Object(&[])
            } else {
                text::parse(metadata, &arena)?
            };
            let member = Member {
                database: database.to_owned(),
                collection: collection.to_owned(),
                metadata: Constant::new(metadata),
            };
            archive.members.push(member);
        }
        Ok(archive)
    }

    fn fill(&mut self, from: usize) -> Result<()> {
        self.stream
            .read_exact(&mut self.document[from..])
            .map_err(|cause| match cause.kind() {
                io::ErrorKind::UnexpectedEof => {
                    error!(
                        Code::INVALID_BSON,
                        "the archive is incomplete: it is cut off after byte {}", self.offset
                    )
                }
                _ => io_error(&cause),
            })?;
        self.offset += (self.document.len() - from) as u64;
        Ok(())
    }

    /// Reads the next document; `false` at the end of a block.
    fn advance(&mut self) -> Result<bool> {
        self.document.resize(4, 0);
        self.fill(0)?;
        if self.document == END {
            self.document.clear();
            return Ok(false);
        }
        let length =
            u32::from_le_bytes(*self.document.first_chunk().expect("it has four bytes")) as usize;
        ensure!(
            is_possible(length),
            Code::INVALID_BSON,
            "the archive is damaged before byte {}",
            self.offset
        );
        self.document.resize(length, 0);
        self.fill(4).map(|()| true)
    }

    fn decoded<'a>(&'a self, arena: &'a Arena) -> Result<Value<'a>> {
        let decoded = bson::check(Type::Object, &self.document, 0)
            .and_then(|()| bson::decode(Type::Object, &self.document, arena));
        decoded.map_err(|error| {
            error.within(format_args!(
                "the archive is damaged before byte {}",
                self.offset
            ))
        })
    }
}

impl Member {
    fn namespace(&self) -> String {
        format!("{}.{}", self.database, self.collection)
    }

    /// The name under which its blocks are written.
    fn stored_namespace(&self) -> String {
        let prefix = if self.option("timeseries") {
            BUCKETS_PREFIX
        } else {
            ""
        };
        format!("{}.{prefix}{}", self.database, self.collection)
    }

    fn option(&self, name: &str) -> bool {
        !self.metadata.get().get("options").get(name).is_nullish()
    }

    /// Whether that name asks for its buckets, and not for its measurements.
    fn has_buckets_named(&self, name: &str) -> bool {
        self.option("timeseries") && name.strip_prefix(BUCKETS_PREFIX) == Some(&self.collection)
    }
}

/// One collection of an archive.
pub struct Chosen {
    pub namespace: String,
    pub documents: Content,
    /// If those are buckets that are to be unpacked.
    pub series: Option<Series>,
}

/// The collection that the input asks for.
pub fn open(stream: Stream, input: &Input) -> Result<Chosen> {
    let held_bytes = stream.held_bytes;
    let archive = Archive::new(stream)?;
    let asks_for_buckets = |member: &Member| {
        (input.collection.as_ref()).is_some_and(|name| member.has_buckets_named(name))
    };
    let fits =
        |asked: &Option<String>, own: &String| asked.as_ref().is_none_or(|asked| asked == own);
    let mut fitting = archive.members.iter().filter(|member| {
        fits(&input.database, &member.database)
            && (fits(&input.collection, &member.collection) || asks_for_buckets(member))
    });
    let (Some(member), None) = (fitting.next(), fitting.next()) else {
        let names = archive
            .members
            .iter()
            .map(Member::namespace)
            .collect::<Vec<_>>()
            .join(", ");
        bail!(
            Code::INVALID_NAMESPACE,
            "the archive has [{names}]; choose one with --from and --database"
        );
    };
    if input.is_pipe() && (member.option("viewOn") || member.option("collation")) {
        return Err(Error::unsupported(
            "a view or a collation in an archive that comes through a pipe",
        ));
    }
    let namespace = member.namespace();
    let series = Series::of(member.metadata.get()).filter(|_| !asks_for_buckets(member));
    let documents = Documents {
        wanted: member.stored_namespace(),
        blocks: Blocks::new(archive),
        unread: 0,
    };
    Ok(Chosen {
        namespace,
        documents: Content::Stream(Stream::new(documents, held_bytes)),
        series,
    })
}

/// Reads what follows the list of collections, and checks each collection as it ends.
struct Blocks {
    archive: Archive,
    /// The collections that have not ended.
    open: Vec<OpenCollection>,
    /// The one whose block is being read.
    current: Option<usize>,
}

struct OpenCollection {
    namespace: String,
    /// Of its documents so far.
    checksum: Digest<'static, u64, Table<16>>,
}

impl OpenCollection {
    fn new(namespace: String) -> OpenCollection {
        OpenCollection {
            namespace,
            checksum: CHECKSUM.digest(),
        }
    }
}

enum Step<'a> {
    /// One of that collection, and the offset at which it ends.
    Document {
        namespace: &'a str,
        bytes: &'a [u8],
        end: u64,
    },
    /// The start or the end of a block.
    Border,
    Ended {
        namespace: String,
        is_intact: bool,
    },
}

impl Blocks {
    fn new(archive: Archive) -> Blocks {
        let expected = archive
            .members
            .iter()
            .filter(|member| !member.option("viewOn"));
        Blocks {
            open: expected
                .map(|member| OpenCollection::new(member.stored_namespace()))
                .collect(),
            current: None,
            archive,
        }
    }

    /// `None` at the end.
    fn step(&mut self) -> Result<Option<Step<'_>>> {
        if let Some(index) = self.current {
            if !self.archive.advance()? {
                self.current = None;
                return Ok(Some(Step::Border));
            }
            let collection = &mut self.open[index];
            collection.checksum.update(&self.archive.document);
            return Ok(Some(Step::Document {
                namespace: &collection.namespace,
                bytes: &self.archive.document,
                end: self.archive.offset,
            }));
        }
        let rest = self.archive.stream.fill_buf();
        if rest.map_err(|cause| io_error(&cause))?.is_empty() {
            let Some(OpenCollection { namespace, .. }) = self.open.first() else {
                return Ok(None);
            };
            bail!(
                Code::INVALID_BSON,
                "the archive is incomplete: it ends at byte {}, before {} does",
                self.archive.offset,
                excerpt(namespace)
            );
        }
        self.archive.advance()?;
        let arena = Arena::new();
        let header = self.archive.decoded(&arena)?;
        let namespace = ["db", "collection"]
            .map(|part| header.get(part).as_str().unwrap_or_default())
            .join(".");
        let index = self
            .open
            .iter()
            .position(|open| open.namespace == namespace)
            .unwrap_or_else(|| {
                self.open.push(OpenCollection::new(namespace.clone()));
                self.open.len() - 1
            });
        if !header.get("EOF").is_truthy() {
            self.current = Some(index);
            return Ok(Some(Step::Border));
        }
        let checksum = self.open.remove(index).checksum.finalize();
        let has_checksum = header.get("CRC").as_exact_i64() == Some(checksum as i64);
        let is_intact = !self.archive.advance()? && has_checksum;
        Ok(Some(Step::Ended {
            namespace,
            is_intact,
        }))
    }
}

/// One collection's documents. It reads on to the archive's end, so that damage anywhere is noticed.
struct Documents {
    blocks: Blocks,
    wanted: String,
    /// How much of the archive's last document is still to be handed on.
    unread: usize,
}

impl Read for Documents {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread == 0 {
            match self.blocks.step().map_err(io::Error::other)? {
                None => return Ok(0),
                Some(Step::Document {
                    namespace, bytes, ..
                }) if namespace == self.wanted => {
                    self.unread = bytes.len();
                }
                Some(Step::Ended {
                    namespace,
                    is_intact: false,
                }) => {
                    return Err(io::Error::other(error!(
                        Code::INVALID_BSON,
                        "the archive is damaged: the checksum of {} is wrong",
                        excerpt(&namespace)
                    )));
                }
                Some(_) => {}
            }
        }
        let document = &self.blocks.archive.document;
        (&document[document.len() - self.unread..])
            .read(buffer)
            .inspect(|count| self.unread -= count)
    }
}
