// Collections. Reads become commands for the engine. Writes last for the run.
(shell) => {
  const { fail, given, here, host, own, refuse } = shell;
  const { ObjectId } = shell.globals;

  const ID_INDEX = { v: 2, key: { _id: 1 }, name: "_id_" };
  const WRITES = `bulkWrite deleteMany deleteOne findAndModify findOneAndDelete findOneAndReplace findOneAndUpdate remove
    replaceOne save update updateMany updateOne`;
  const OTHERS = `hideIndex initializeOrderedBulkOp initializeUnorderedBulkOp mapReduce reIndex renameCollection unhideIndex
    validate watch`;

  const isSame = (left, right) => host.toJson(left, true) === host.toJson(right, true);

  const filterOf = (filter) => {
    if (filter instanceof ObjectId) return { _id: filter };
    if (filter == null || typeof filter === "object") return filter ?? {};
    throw new TypeError(`a filter is an object, not a ${typeof filter}`);
  };

  // The collection's metadata, which is null if there is none of that name.
  const metadataOf = (collection) => {
    const { database, name } = collection[own];
    host.claimInputs(database, name);
    const metadata = host.metadata(database, name);
    if (metadata?.options?.viewOn) fail(166, `${name} is a view, not a collection`);
    return metadata && { ...metadata, indexes: metadata.indexes?.length ? metadata.indexes : [ID_INDEX] };
  };
  const existingMetadataOf = (collection) =>
    metadataOf(collection) ?? fail(26, `there is no collection ${collection.getFullName()}`);
  const describe = (collection, metadata) => host.describe(collection[own].database, collection[own].name, metadata);

  const setSearchIndexes = (collection, searchIndexes) => describe(collection, { ...existingMetadataOf(collection), searchIndexes });
  const otherSearchIndexes = (collection, name) => {
    if (collection.getSearchIndexes(name).length === 0) fail(27, `there is no search index ${name}`);
    return collection.getSearchIndexes().filter((index) => index.name !== name);
  };
  // Nothing is built, so an index is ready at once.
  const searchIndex = (name, definition) => {
    host.checkVectorIndex(definition);
    return { name, type: "vectorSearch", status: "READY", queryable: true, latestDefinition: definition };
  };

  const findCursor = (collection, filter, projection, options) => {
    const { database, name } = collection[own];
    const { sort, limit, projection: fields = projection, ...rest } = given(options);
    const cursor = shell.open(database, { find: name, filter: filterOf(filter), ...rest });
    if (fields != null) cursor.projection(fields);
    if (sort !== undefined) cursor.sort(sort);
    return limit === undefined ? cursor : cursor.limit(limit);
  };

  class Collection {
    find(filter, projection, options) { return findCursor(this, filter, projection, options); }
    findOne(filter, projection, options) { return findCursor(this, filter, projection, options).limit(1).next(); }
    aggregate(...args) { return shell.aggregate(this[own].database, shell.aggregateCommand(this[own].name, args)); }
    countDocuments(filter, options) { return shell.count(this[own].database, this[own].name, filterOf(filter), options); }
    count(filter, options) { return this.countDocuments(filter, options); }
    estimatedDocumentCount() { return this.countDocuments(); }

    distinct(key, filter, options) {
      const pipeline = [{ $match: filterOf(filter) }, ...host.distinctStages(key)];
      return host.distinct(this[own].database, { aggregate: this[own].name, pipeline, ...given(options) }, here(), key);
    }

    explain(verbosity) {
      const { database, name } = this[own];
      return {
        aggregate: (...args) => shell.explained(database, shell.aggregateCommand(name, args), verbosity),
        find: (...args) => {
          const cursor = this.find(...args);
          cursor.finish = cursor[own].explain = () => cursor.explain(verbosity);
          return cursor;
        },
      };
    }

    insertMany(documents, options) {
      if (!Array.isArray(documents) || documents.length === 0) throw new TypeError("insertMany takes an array of one or more documents");
      const identified = Array.from(documents, (document) => {
        const fields = document instanceof Map ? Object.fromEntries(document) : document;
        if (!shell.isDocument(fields)) throw new TypeError(`a document is an object, not ${shell.inspect(fields)}`);
        return fields._id == null ? { ...fields, _id: ObjectId() } : fields;
      });
      host.insert(this[own].database, this[own].name, identified, { ...options });
      return { acknowledged: true, insertedIds: { ...identified.map((document) => document._id) } };
    }

    insertOne(document, options) { return { acknowledged: true, insertedId: this.insertMany([document], options).insertedIds[0] }; }
    insert(documents, options) { return this.insertMany([documents].flat(), options); }

    drop() {
      host.drop(this[own].database, this[own].name);
      return true;
    }

    createIndex(key, options) {
      const metadata = metadataOf(this) ?? { indexes: [ID_INDEX] };
      const fields = Object.entries(typeof key === "string" ? { [key]: 1 } : (key ?? {}));
      const asked = { key: Object.fromEntries(fields), name: fields.flat().join("_"), ...given(options) };
      const index = host.newIndex(asked, metadata);
      if (!index) return asked.name;
      if (index.unique) host.checkUnique(this[own].database, this[own].name, index);
      describe(this, { ...metadata, indexes: [...metadata.indexes, index] });
      return index.name;
    }

    createIndexes(keys, options) { return keys.map((key) => this.createIndex(key, options)); }
    ensureIndex(key, options) { return [this.createIndex(key, options)]; }
    getIndexes() { return existingMetadataOf(this).indexes; }
    getIndices() { return this.getIndexes(); }
    getIndexKeys() { return this.getIndexes().map((index) => index.key); }

    dropIndex(sought) {
      const metadata = existingMetadataOf(this);
      const index = metadata.indexes.find(({ name, key }) => name === sought || isSame(key, sought));
      if (index?.name === ID_INDEX.name) fail(72, "the index on _id cannot be dropped");
      describe(this, { ...metadata, indexes: metadata.indexes.filter((other) => other !== index) });
      return { nIndexesWas: metadata.indexes.length, ok: 1 };
    }

    dropIndexes(sought = "*") {
      const indexes = this.getIndexes();
      const others = indexes.map((index) => index.name).filter((name) => name !== ID_INDEX.name);
      for (const index of sought === "*" ? others : [sought].flat()) this.dropIndex(index);
      return { nIndexesWas: indexes.length, ...(sought === "*" && { msg: "non-_id indexes dropped for collection" }), ok: 1 };
    }

    // It takes a name, a type and a definition, of which the first two may be left out; or an object of the three.
    createSearchIndex(...args) {
      const last = args.pop();
      const { name = "default", type, definition } = last?.definition ? last : { name: args[0], type: args[1], definition: last };
      if (type !== "vectorSearch") refuse('a search index for Atlas text search; one for $vectorSearch has the type "vectorSearch"');
      if (this.getSearchIndexes(name).length > 0) fail(68, `there is a search index ${name} already`);
      setSearchIndexes(this, [...this.getSearchIndexes(), searchIndex(name, definition)]);
      return name;
    }

    createSearchIndexes(indexes) { return indexes.map((index) => this.createSearchIndex(index)); }
    updateSearchIndex(name, definition) { setSearchIndexes(this, [...otherSearchIndexes(this, name), searchIndex(name, definition)]); }
    dropSearchIndex(name) { setSearchIndexes(this, otherSearchIndexes(this, name)); }
    getSearchIndexes(name) { return (metadataOf(this)?.searchIndexes ?? []).filter((index) => typeof name !== "string" || index.name === name); }

    stats() {
      const nindexes = this.getIndexes().length;
      const totals = { $group: { _id: null, count: { $count: {} }, size: { $sum: { $bsonSize: "$$ROOT" } } } };
      const measured = this.aggregate([totals]).next();
      const [count, size] = [Number(measured?.count ?? 0), Number(measured?.size ?? 0)];
      const storageSize = this.storageSize();
      const avgObjSize = Math.floor(size / Math.max(count, 1));
      return { ok: 1, ns: this.getFullName(), count, size, avgObjSize, storageSize, totalIndexSize: 0, totalSize: storageSize, nindexes };
    }

    dataSize() { return this.stats().size; }
    totalIndexSize() { return 0; }
    totalSize() { return this.storageSize(); }
    help() { return shell.collectionMethods.join("\n"); }
    storageSize() { return host.size(this[own].database, this[own].name); }
    isCapped() { return Boolean(existingMetadataOf(this).options?.capped); }
    exists() { return this.getDB().getCollectionInfos({ name: this[own].name })[0] ?? null; }
    getName() { return this[own].name; }
    getFullName() { return `${this.getDB().getName()}.${this[own].name}`; }
    getDB() { return shell.database(this[own].database); }
    toString() { return this.getFullName(); }
    [shell.shown]() { return this.getFullName(); }
  }
  shell.collectionMethods = Object.getOwnPropertyNames(Collection.prototype).filter((name) => !/^(constructor|toString)$/.test(name));

  for (const name of WRITES.split(/\s+/)) {
    Collection.prototype[name] = () => refuse(`${name}: a script can insert, and drop a collection, but not update or delete`);
  }
  for (const name of OTHERS.split(/\s+/)) Collection.prototype[name] = () => refuse(name);

  // Any other property names a collection. JavaScript itself asks for `then` and `toJSON`, to see whether they are there.
  shell.withCollections = (object, collection) =>
    new Proxy(object, {
      get: (target, name) =>
        typeof name === "symbol" || name in target || name === "then" || name === "toJSON" ? target[name] : collection(name),
    });

  shell.Collection = Collection;
  shell.collection = (database, name) => {
    if (typeof name !== "string" || name === "") fail(73, `${shell.inspect(name) || '""'} cannot name a collection`);
    const collection = Object.defineProperty(new Collection(), own, { value: { database, name } });
    return shell.withCollections(collection, (part) => shell.collection(database, `${name}.${part}`));
  };
  shell.isDocument = (value) =>
    typeof value === "object" && value !== null && !Array.isArray(value) && shell.lower(value) === undefined;
};
