//! Random pipelines that start with a geospatial query, a fusion or a `$score`.

use aggrow_value::{Arena, Value, text};
use fastrand::Rng;

use super::pipelines::Generator;
use super::places::Places;

/// Gives most documents a `place`, from so few that distances tie.
pub fn add_places<'a>(documents: &mut [Value<'a>], seed: u64, arena: &'a Arena) {
    let mut rng = Rng::with_seed(seed);
    let places = Vec::from_iter((0..documents.len().div_ceil(2)).map(|_| {
        let written = Places(&mut rng).pair();
        text::parse(arena.alloc_str(&written), arena).unwrap()
    }));
    for document in documents {
        if rng.u8(..8) > 0 {
            let fields = document.as_object().unwrap().iter().copied();
            *document = Value::object(
                arena,
                fields.chain([("place", *rng.choice(&places).unwrap())]),
            );
        }
    }
}

impl Generator {
    fn geo_near(&mut self, outputs: &str) -> String {
        let (near, far) = match self.0.u8(..3) {
            0 => (Places(&mut self.0).point(), 900_000.0),
            1 => (Places(&mut self.0).pair() + ", spherical: true", 1.5),
            _ => (Places(&mut self.0).pair(), 100.0),
        };
        let option = match self.0.u8(..6) {
            0 => format!("maxDistance: {far}"),
            1 => format!("minDistance: {far}"),
            2 => format!("query: {}", self.condition()),
            3 => format!("query: {{place: {}}}", Places(&mut self.0).condition()),
            _ => "distanceMultiplier: 0.001".to_owned(),
        };
        format!("{{$geoNear: {{near: {near}, key: 'place', {outputs} {option}}}}}")
    }

    fn score(&mut self) -> String {
        format!(
            "{{$score: {{score: {{$convert: {{input: '${}', to: 'int', onError: 2.5, onNull: -1}}}}, normalization: '{}', \
             weight: {}, scoreDetails: {}}}}}",
            self.path(),
            self.one("none sigmoid minMaxScaler"),
            self.one("1 1 0.5 0"),
            self.0.bool()
        )
    }

    fn selection(&mut self, is_ranked: bool) -> String {
        let mut stages = Vec::new();
        match self.0.u8(..4) {
            0 => stages.push(self.geo_near("")),
            1 => stages.push(format!("{{$match: {}}}", self.condition())),
            _ => {}
        }
        if !is_ranked {
            stages.push(self.score());
        }
        if (is_ranked && !stages.concat().contains("$geoNear")) || self.0.u8(..3) == 0 {
            let order = self.order();
            let is_total = order.contains("_id");
            stages.push(format!("{{$sort: {order}}}"));
            if is_total && self.0.u8(..4) > 0 {
                stages.push(format!(
                    "{{{}: {}}}",
                    self.one("$limit $limit $limit $skip"),
                    self.count()
                ));
            }
        }
        format!("[{}]", stages.join(", "))
    }

    fn fusion(&mut self) -> Vec<String> {
        let is_ranked = self.0.bool();
        let names = &["z", "a", "m"][..self.0.usize(1..4)];
        let pipelines = Vec::from_iter(
            names
                .iter()
                .map(|name| format!("{name}: {}", self.selection(is_ranked))),
        );
        let pipelines = format!("pipelines: {{{}}}", pipelines.join(", "));
        let weights = format!("weights: {{z: {}}}", self.one("1 0 0.3 7"));
        let has_details = self.0.bool();
        let (name, input, combination) = if is_ranked {
            ("$rankFusion", pipelines, weights)
        } else {
            let normalization = self.one("none sigmoid minMaxScaler");
            let expression =
                "method: 'expression', expression: {$multiply: ['$$z', 2.0]}".to_owned();
            let combination = if self.0.u8(..3) == 0 {
                expression
            } else {
                weights
            };
            (
                "$scoreFusion",
                format!("{pipelines}, normalization: '{normalization}'"),
                combination,
            )
        };
        let kind = if has_details { "scoreDetails" } else { "score" };
        vec![
            format!(
                "{{{name}: {{input: {{{input}}}, combination: {{{combination}}}, scoreDetails: {has_details}}}}}"
            ),
            format!("{{$set: {{found: {{$meta: '{kind}'}}}}}}"),
        ]
    }

    pub fn search(&mut self) -> Vec<String> {
        let mut stages = match self.0.u8(..8) {
            0 => vec![format!(
                "{{$match: {{place: {}}}}}",
                Places(&mut self.0).condition()
            )],
            1..=3 => {
                let outputs = self.one(
                    "distanceField:'d', distanceField:'b', distanceField:'o.e',includeLocs:'a.l',",
                );
                vec![self.geo_near(outputs)]
            }
            4 => vec![
                self.score(),
                "{$sort: {s: {$meta: 'score'}}}".to_owned(),
                "{$set: {found: {$meta: 'score'}}}".to_owned(),
            ],
            _ => self.fusion(),
        };
        if self.0.bool() {
            stages.push(format!("{{$limit: {}}}", self.count()));
        }
        for _ in 0..self.0.u8(..2) {
            stages.push(self.stage());
        }
        stages
    }
}
