// Databases, and the commands of `runCommand`. The one in which a script starts has the name null.
(shell) => {
  const { fail, given, host, own, refuse } = shell;
  const { Long } = shell.classes;

  // The release whose answers aggrow gives.
  const VERSION = "8.3.0";

  const cursorReply = (db, collection, firstBatch) => ({
    cursor: { firstBatch, id: Long(0), ns: `${db.getName()}.${collection}` },
  });

  // A script's query is not limited to one batch.
  const query = (db, command) => {
    const collection = command.find ?? command.aggregate;
    const result = shell.aggregate(db[own], { ...command });
    if (!(result instanceof shell.Cursor)) return result;
    return cursorReply(db, collection === 1 ? "$cmd.aggregate" : collection, result.toArray());
  };

  const create = (db, name, options) => {
    if (options.capped) refuse("capped collections");
    // A time series holds its documents as any other collection does.
    const { timeseries, ...kept } = options;
    const existing = host.metadata(db[own], name);
    if (!existing) host.describe(db[own], name, { options: kept });
    else if (host.toJson(existing.options ?? {}, true) !== host.toJson(kept, true)) fail(48, `${name} is there already, with other options`);
    return { ok: 1 };
  };

  // A view may name collections and indexes that are not there yet, and what aggrow lacks matters only once it is read.
  const checkStages = (db, viewOn, stages) => {
    const needsCollection = stages[0]?.$geoNear || stages[0]?.$vectorSearch;
    try {
      shell.explained(db[own], needsCollection ? { aggregate: viewOn, pipeline: stages } : { aggregate: 1, pipeline: [{ $documents: [] }, ...stages] });
    } catch (error) {
      if (![26, 27, 238, 291].includes(error.code)) throw error;
    }
  };

  const commands = {
    find: query,
    aggregate: query,
    count: (db, { count, query, ...options }) => ({ n: db.getCollection(count).count(query, options) }),
    distinct: (db, { distinct, key, query, ...options }) => ({ values: db.getCollection(distinct).distinct(key, query, options) }),
    explain: (db, { explain, verbosity = "allPlansExecution" }) => shell.explained(db[own], explain, verbosity),
    insert(db, { insert, documents, ordered }) {
      db.getCollection(insert).insertMany(documents, { ordered });
      return { n: documents.length };
    },
    create: (db, { create, ...options }) => db.createCollection(create, options),
    createIndexes(db, { createIndexes, indexes }) {
      for (const { key, ...options } of indexes) db.getCollection(createIndexes).createIndex(key, options);
    },
    drop(db, { drop }) { db.getCollection(drop).drop(); },
    dropDatabase(db) { db.dropDatabase(); },
    listCollections: (db, { filter, nameOnly }) => cursorReply(db, "$cmd.listCollections", db.getCollectionInfos(filter, nameOnly)),
    listIndexes: (db, { listIndexes }) => cursorReply(db, listIndexes, db.getCollection(listIndexes).getIndexes()),
    listDatabases: () => ({
      databases: host.databaseNames().map((name) => ({ name, sizeOnDisk: Long.fromNumber(storageSize(name)), empty: false })),
    }),
    collStats: (db, { collStats }) => db.getCollection(collStats).stats(),
    dbStats: (db) => db.stats(),
    buildInfo: () => ({ version: VERSION }),
    hello: () => ({ isWritablePrimary: true }),
    ping() {},
  };

  const storageSize = (database) => host.collectionNames(database).reduce((total, name) => total + host.size(database, name), 0);

  const connection = {
    getDB: (name) => shell.database(name),
    getDBNames: () => host.databaseNames(),
    getDBs: () => ({ ...commands.listDatabases(), ok: 1 }),
  };

  class Database {
    getCollection(name) { return shell.collection(this[own], name); }
    getCollectionNames() { return host.collectionNames(this[own]); }
    getName() { return this[own] ?? host.home(); }
    getSiblingDB(name) { return shell.database(name); }
    getMongo() { return connection; }
    help() { return shell.databaseMethods.join("\n"); }
    version() { return VERSION; }
    aggregate(...args) { return shell.aggregate(this[own], shell.aggregateCommand(1, args)); }
    createCollection(name, options) { return options?.viewOn ? this.createView(name, options.viewOn, options.pipeline, options) : create(this, name, given(options)); }

    createView(name, viewOn, pipeline, options) {
      host.claimInputs(this[own], viewOn);
      checkStages(this, viewOn, pipeline ?? []);
      return create(this, name, { viewOn, pipeline: pipeline ?? [], ...given(options) });
    }

    getCollectionInfos(filter, options) {
      const isNameOnly = options === true || options?.nameOnly;
      const infos = this.getCollectionNames().map((name) => {
        const options = host.metadata(this[own], name)?.options ?? {};
        const type = options.viewOn ? "view" : "collection";
        return isNameOnly ? { name, type } : { name, type, options, info: { readOnly: type === "view" } };
      });
      return filter ? this.aggregate([{ $documents: { $literal: infos } }, { $match: filter }]).toArray() : infos;
    }

    dropDatabase() {
      host.dropDatabase(this[own]);
      return { ok: 1, dropped: this.getName() };
    }

    stats() {
      const infos = this.getCollectionInfos();
      const collections = infos.filter(({ type }) => type === "collection");
      const statistics = collections.map(({ name }) => this.getCollection(name).stats());
      const total = (field) => statistics.reduce((sum, one) => sum + one[field], 0);
      return {
        db: this.getName(),
        collections: collections.length,
        views: infos.length - collections.length,
        objects: total("count"),
        avgObjSize: total("size") / Math.max(total("count"), 1),
        dataSize: total("size"),
        storageSize: total("storageSize"),
        indexes: total("nindexes"),
        indexSize: 0,
        ok: 1,
      };
    }

    runCommand(given) {
      const command = typeof given === "string" ? { [given]: 1 } : given;
      const [name] = Object.keys(command);
      if (!Object.hasOwn(commands, name)) refuse(`the command ${name}`);
      return { ...commands[name](this, command), ok: 1 };
    }

    adminCommand(command) { return this.getSiblingDB("admin").runCommand(command); }
    toString() { return this.getName(); }
    [shell.shown]() { return this.getName(); }
  }

  shell.databaseMethods = Object.getOwnPropertyNames(Database.prototype).filter((name) => !/^(constructor|toString)$/.test(name));
  shell.storageSize = storageSize;
  shell.Database = Database;
  shell.database = (name) => {
    const isValid = name === null || (typeof name === "string" && /^[^/\\"$\0]+$/.test(name));
    if (!isValid) fail(73, `${shell.inspect(name) || '""'} cannot name a database`);
    const database = Object.defineProperty(new Database(), own, { value: name });
    return shell.withCollections(database, (collection) => shell.collection(name, collection));
  };
};
