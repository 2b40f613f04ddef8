//! All the ways in which a script changes its databases.

use aggrow_engine::indexes::{Constraints, Rules};
use aggrow_engine::{BsonChunks, PreparedQuery, Query};
use aggrow_plan::Destination;
use aggrow_value::{Arena, Code, Constant, Error, Result, Value, codes, ensure};

use super::{Changed, Databases, Entry, Own};
use crate::scratch::{self, Scratch, catalog_of};

codes! { IS_A_VIEW = 166 }

const NO_METADATA: Constant = Constant::fixed(Value::Object(&[]));

const ALL_DOCUMENTS: Value<'static> = Value::Object(&[("pipeline", Value::Array(&[]))]);

impl Databases {
    fn set(&mut self, database: &str, collection: &str, entry: Entry) -> Result<()> {
        ensure!(
            !collection.is_empty()
                && !collection.starts_with('.')
                && !collection.contains(['$', '\0']),
            Code::INVALID_NAMESPACE,
            "{collection:?} cannot name a collection"
        );
        let changed = self.changed.entry(database.to_owned()).or_default();
        changed.collections.insert(collection.to_owned(), entry);
        Ok(())
    }

    fn own(&mut self, database: &str, collection: &str) -> Option<&mut Own> {
        match self
            .changed
            .get_mut(database)?
            .collections
            .get_mut(collection)?
        {
            Entry::Own(own) => Some(own),
            Entry::Dropped | Entry::Described(_) => None,
        }
    }

    pub fn drop_collection(&mut self, database: &str, collection: &str) -> Result<()> {
        self.set(database, collection, Entry::Dropped)
    }

    pub fn drop_database(&mut self, database: &str) {
        let dropped = Changed {
            was_dropped: true,
            ..Changed::default()
        };
        self.changed.insert(database.to_owned(), dropped);
    }

    /// Sets the options and indexes of a collection, which is made if there is none.
    pub fn describe(
        &mut self,
        database: &str,
        collection: &str,
        metadata: Value<'_>,
    ) -> Result<()> {
        let metadata = Constant::new(metadata);
        if let Some(own) = self.own(database, collection) {
            own.metadata = metadata;
            own.constraints = None;
            return Ok(());
        }
        let entry = match self.find(database, collection)? {
            Some(_) => Entry::Described(metadata),
            None => Entry::own(metadata, Scratch::default()),
        };
        self.set(database, collection, entry)
    }

    /// The documents of a collection that is there.
    fn read(&mut self, database: &str, collection: &str) -> Result<BsonChunks> {
        let located = self.find(database, collection)?.unwrap_or_default();
        self.take_pipes(located.pipes().collect())?;
        let command = [
            ("aggregate", Value::String(collection)),
            ("pipeline", Value::Array(&[])),
        ];
        scratch::run(
            &self.engine,
            Value::Object(&command),
            self.catalog(database)?,
        )
    }

    /// Fails if two of a collection's documents have one key in that index.
    pub fn check_unique(
        &mut self,
        database: &str,
        collection: &str,
        index: Value<'_>,
    ) -> Result<()> {
        let Some(metadata) = self.metadata(database, collection)? else {
            return Ok(());
        };
        let documents = self.read(database, collection)?;
        Constraints::check_unique(index, metadata.get(), documents, &self.engine, &self.limit)
    }

    /// That of a collection which is about to get documents, if it is there.
    fn writable_metadata(&self, database: &str, collection: &str) -> Result<Option<Constant>> {
        let metadata = self.metadata(database, collection)?;
        let options = metadata
            .as_ref()
            .map_or(Value::Missing, |metadata| metadata.get().get("options"));
        ensure!(
            options.get("viewOn").is_nullish(),
            IS_A_VIEW,
            "{collection} is a view, and holds no documents"
        );
        if options.get("capped").is_truthy() {
            return Err(Error::unsupported("writing to a capped collection"));
        }
        Ok(metadata)
    }

    /// Makes a collection the script's own, with the constraints that its documents set.
    fn open_for_inserts(&mut self, database: &str, collection: &str) -> Result<()> {
        let metadata = self.writable_metadata(database, collection)?;
        if self.own(database, collection).is_none() {
            let mut copy = Scratch::default();
            if metadata.is_some() {
                for chunk in self.read(database, collection)? {
                    copy.append(&chunk?, &self.limit)?;
                }
            }
            self.set(
                database,
                collection,
                Entry::own(metadata.unwrap_or(NO_METADATA), copy),
            )?;
        }
        let engine = self.engine.clone();
        let limit = self.limit.clone();
        let own = self
            .own(database, collection)
            .expect("it has just been made so");
        let mut constraints = Constraints::new(own.metadata.get(), &limit)?;
        for chunk in scratch::run(
            &engine,
            ALL_DOCUMENTS,
            catalog_of(own.documents.documents()),
        )? {
            constraints.admit(&engine, &chunk?, Rules::LENIENT)?;
        }
        own.constraints = Some(constraints);
        Ok(())
    }

    /// As in MongoDB, the documents before one that fails stay. If they are not ordered, so do those after it.
    pub fn insert(
        &mut self,
        database: &str,
        collection: &str,
        documents: &[u8],
        rules: Rules,
    ) -> Result<()> {
        if self
            .own(database, collection)
            .is_none_or(|own| own.constraints.is_none())
        {
            self.open_for_inserts(database, collection)?;
        }
        let engine = self.engine.clone();
        let limit = self.limit.clone();
        let own = self.own(database, collection).expect("it has been opened");
        // After a failure they may have keys that the collection has not, and so are worked out again.
        let mut constraints = own.constraints.take().expect("it has been opened");
        let admission = constraints.admit(&engine, documents, rules)?;
        own.documents.append(&admission.accepted, &limit)?;
        own.constraints = Some(constraints);
        admission.violation.map_or(Ok(()), Err)
    }

    /// Runs a query that ends in `$out` or `$merge`, whose documents are all that its collection is to hold.
    pub fn store(&mut self, database: &str, query: &Query) -> Result<()> {
        let destination = PreparedQuery::of(query)
            .destination()
            .expect("the query stores");
        let collection = &destination.collection;
        let database = destination.database.as_deref().unwrap_or(database);
        let writes_file = self.saves_files();
        if writes_file {
            self.claim_file(database, destination)?;
        }
        let metadata = self
            .writable_metadata(database, collection)?
            .unwrap_or(NO_METADATA);
        let is_checked = !Constraints::are_usual(metadata.get());
        let mut constraints = Constraints::new(metadata.get(), &self.limit)?;
        let mut documents = Scratch::default();
        for chunk in BsonChunks::new(query.run()?)? {
            let chunk = chunk?;
            if is_checked {
                constraints
                    .admit(&self.engine, &chunk, Rules::USUAL)?
                    .violation
                    .map_or(Ok(()), Err)?;
            }
            documents.append(&chunk, &self.limit)?;
        }
        if writes_file {
            self.save(&documents, destination)?;
        }
        self.set(database, collection, Entry::own(metadata, documents))
    }

    /// Fails if a collection's file under `--out-dir` is an input, or holds a collection of another database.
    fn claim_file(&mut self, database: &str, destination: &Destination) -> Result<()> {
        let file = self
            .files
            .output_file(destination.database.as_deref(), &destination.collection)?;
        let owner = self
            .saved
            .entry(file.clone())
            .or_insert_with(|| database.to_owned());
        ensure!(
            owner == database,
            Code::INVALID_NAMESPACE,
            "{} holds a collection of {owner}; name the database in the stage, as in {{db: {database:?}, coll: …}}",
            file.display()
        );
        Ok(())
    }

    /// Writes the file that a pipeline's `$out` would.
    fn save(&self, documents: &Scratch, destination: &Destination) -> Result<()> {
        let arena = Arena::new();
        let collection = Value::String(&destination.collection);
        let target = match &destination.database {
            Some(name) => {
                Value::object(&arena, [("db", Value::String(name)), ("coll", collection)])
            }
            None => collection,
        };
        let mut catalog = catalog_of(documents.documents());
        catalog.output_folder = self.files.output_folder.clone();
        scratch::run(&self.engine, Value::Object(&[("$out", target)]), catalog).map(drop)
    }
}
