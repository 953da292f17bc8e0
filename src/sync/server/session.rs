//! One device's connection. It turns the connection's updates into transfers.
//!
//! The shapes, the device's row, its refusals and the version of the schema are subscriptions of one connection, so after each
//! group of updates they all show the same commit. That is how a write's acknowledgement travels with the write's rows. For each
//! shape, the session holds the result that the device has and the latest. Each is a pointer to rows that the engine shares.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;

use super::devices::{DeviceRow, LAST_WRITE, REFUSALS};
use super::offering::Offering;
use super::transfer::{Target, Transfer};
use crate::delivery::{Item, Message};
use crate::protocol::encode;
use crate::sync::manifest::MAX_SHAPES;
use crate::sync::sketch::Sketch;
use crate::{Error, ErrorCode, Query, Result, Row, Rows, Update, Value};

/// So many parts may be on their way before the device asks for more.
const PARTS_AHEAD: usize = 4;
/// The subscriptions that every session has. That of a shape is named by the device's number for the shape.
const OWN: [&str; 3] = ["schema", "last write", "refusals"];

#[derive(Debug)]
pub(crate) struct Session {
    pub(crate) device: Arc<DeviceRow>,
    pub(crate) offering: Arc<Offering>,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    shapes: BTreeMap<i64, Shape>,
    /// The latest results of [`OWN`].
    own: [Option<Result<Rows>>; 3],
    /// The last write and the refusals, as the device has them.
    told: Option<(Row, Rows)>,
    is_mid_group: bool,
    /// Nothing is sent before the first mark, which comes after all the shapes that the device holds.
    has_begun: bool,
    /// The next transfer confirms it.
    mark: Option<u64>,
    transfer: Option<Transfer>,
    parts_ahead: usize,
    /// The stall that the device has been told of.
    stall: Option<Error>,
    is_outdated: bool,
}

#[derive(Debug)]
struct Shape {
    key: Vec<usize>,
    latest: Option<Result<Rows>>,
    held: Held,
}

/// What the device has of a shape.
#[derive(Debug)]
enum Held {
    Nothing,
    Sketched(Sketch),
    /// It has been asked for a larger sketch.
    Unknown,
    Rows(Rows),
}

impl Session {
    pub(crate) fn new(device: Arc<DeviceRow>, offering: Arc<Offering>) -> Self {
        Self { device, offering, state: Mutex::default() }
    }

    /// The subscriptions that the connection needs beside its shapes.
    pub(crate) fn own_queries(&self) -> impl Iterator<Item = (&str, Query)> {
        let of_device = |sql| Query::new(sql).params(self.device.key.clone());
        let schema = Query::new("SELECT schema_version FROM pragma_schema_version");
        OWN.into_iter().zip([schema, of_device(LAST_WRITE), of_device(REFUSALS)])
    }

    /// Notes what the device has of a shape. Returns whether the shape is new, and has yet to be subscribed to.
    pub(crate) fn add(&self, number: i64, key: &[usize], sketch: Option<Sketch>) -> Result<bool> {
        let (shapes, held) = (&mut self.state.lock().shapes, sketch.map_or(Held::Nothing, Held::Sketched));
        if let Some(known) = shapes.get_mut(&number) {
            known.held = held;
            return Ok(false);
        } else if shapes.len() >= MAX_SHAPES {
            return Err(Error::new(
                ErrorCode::ConnectionLimit,
                format!("a device may hold {MAX_SHAPES} shapes"),
            ));
        }
        shapes.insert(number, Shape { key: key.into(), latest: None, held });
        Ok(true)
    }

    pub(crate) fn remove(&self, number: i64) {
        self.state.lock().shapes.remove(&number);
    }

    /// The device has taken in a part.
    pub(crate) fn confirm_part(&self) {
        let state = &mut *self.state.lock();
        state.parts_ahead = state.parts_ahead.saturating_sub(1);
    }

    /// Has the device connect again, for another manifest.
    pub(crate) fn outdate(&self) {
        self.state.lock().is_outdated = true;
    }

    /// Takes in an update or a mark. `shown` makes an error into what the user may see.
    pub(crate) fn take(&self, item: &Item, shown: impl FnOnce(Error) -> Error) {
        let state = &mut *self.state.lock();
        match item {
            Item::Update(Message { name, packet, more, .. }) => {
                let (name, rows) = (name.as_deref().unwrap_or_default(), packet.rows.clone().map(Ok));
                let latest = if let Update::Stalled { error, .. } = &packet.update {
                    Some(Err(shown(error.clone())))
                } else {
                    rows
                };
                if let Some(at) = OWN.iter().position(|own| *own == name) {
                    state.own[at] = latest;
                } else if let Some(shape) = name.parse().ok().and_then(|number| state.shapes.get_mut(&number))
                {
                    shape.latest = latest;
                }
                state.is_mid_group = *more;
            }
            Item::Mark(Some(mark)) => (state.has_begun, state.mark) = (true, Some(*mark)),
            _ => {}
        }
    }

    /// The message that is due, and whether another can follow at once.
    pub(crate) fn next_message(&self) -> Option<(String, bool)> {
        let state = &mut *self.state.lock();
        if state.transfer.is_none() {
            match state.plan(self.offering.schema_version)? {
                Next::Transfer(transfer) => state.transfer = Some(transfer),
                Next::Say(kind, fields) => return Some((encode::message(kind, None, &fields, false), false)),
            }
        }
        let transfer = state.transfer.as_mut().filter(|_| state.parts_ahead < PARTS_AHEAD)?;
        let part = transfer.next_part();
        let is_over = state.transfer.take_if(|transfer| transfer.is_empty()).is_some();
        state.parts_ahead += usize::from(!is_over);
        // Updates may have come during a transfer of several parts.
        Some((part, !is_over || state.has_news()))
    }
}

enum Next {
    Transfer(Transfer),
    /// A message's type and fields.
    Say(&'static str, String),
}

impl State {
    fn has_news(&self) -> bool {
        let is_held = |shape: &Shape| matches!((&shape.held, &shape.latest), (Held::Rows(held), Some(Ok(latest))) if held.is_clone_of(latest));
        let is_told = matches!((&self.told, &self.own[1]), (Some((told, _)), Some(Ok(last))) if last.get(0) == Some(told));
        self.mark.is_some() || self.is_outdated || !is_told || !self.shapes.values().all(is_held)
    }

    /// None while nothing is to be sent.
    fn plan(&mut self, schema_version: i64) -> Option<Next> {
        let is_awaited = |shape: &Shape| shape.latest.is_none() || matches!(shape.held, Held::Unknown);
        if !self.has_begun || self.is_mid_group || self.shapes.values().any(is_awaited) {
            return None;
        }
        let [Some(schema), Some(last_write), Some(refusals)] = self.own.clone() else { return None };
        let has_other_schema =
            schema.as_ref().is_ok_and(|rows| rows[0].values() != [Value::from(schema_version)]);
        if self.is_outdated || has_other_schema || last_write.as_ref().is_ok_and(Rows::is_empty) {
            self.has_begun = false;
            return Some(Next::Say("outdated", String::new()));
        }
        // A shape that fails holds back the others, or the device would show two commits.
        let stall = self.shapes.values().find_map(|shape| shape.latest.as_ref()?.as_ref().err().cloned());
        match stall
            .map_or(Ok(()), Err)
            .and(schema)
            .and(last_write)
            .and_then(|last| Ok((last[0].clone(), refusals?)))
        {
            Ok(told) => self.plan_transfer(told),
            Err(error) if self.stall.replace(error.clone()).as_ref() == Some(&error) => None,
            Err(error) => {
                let fields = json!({ "code": error.code().as_str(), "message": error.message() });
                Some(Next::Say("stalled", encode::fields(&fields)))
            }
        }
    }

    fn plan_transfer(&mut self, (last_write, refusals): (Row, Rows)) -> Option<Next> {
        let (mut transfer, mut too_small) = (Transfer::default(), Vec::new());
        for (&number, Shape { key, latest, held }) in &mut self.shapes {
            let (target, rows) = (Target { shape: number, key }, latest.as_ref()?.as_ref().ok()?);
            match held {
                Held::Rows(before) => transfer.add_changes(target, before, rows),
                Held::Sketched(sketch) if transfer.add_difference(target, sketch, rows) => {}
                Held::Nothing => transfer.add_all(target, rows),
                Held::Sketched(_) | Held::Unknown => {
                    *held = Held::Unknown;
                    too_small.push(number);
                }
            }
        }
        if !too_small.is_empty() {
            return Some(Next::Say("sketch", encode::fields(&json!({ "shapes": too_small }))));
        }
        for shape in self.shapes.values_mut() {
            shape.held = Held::Rows(shape.latest.clone()?.ok()?);
        }
        let told = self.told.replace((last_write.clone(), refusals.clone()));
        transfer.add_refusals(told.as_ref().map(|(_, refusals)| refusals), &refusals);
        let (mark, was_stalled) = (self.mark.take(), self.stall.take().is_some());
        let is_news = mark.is_some() || was_stalled || told.is_none_or(|(told, _)| told != last_write);
        let [number, tag] = last_write.values() else { return None };
        transfer.ending = format!(r#","number":{number},"tag":{tag},"mark":{}"#, json!(mark));
        (is_news || !transfer.is_empty()).then_some(Next::Transfer(transfer))
    }
}
