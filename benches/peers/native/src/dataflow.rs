//! differential-dataflow: a dataflow built by hand for each workload, on one worker, with no SQL and no storage.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use differential_dataflow::input::InputSession;
use differential_dataflow::operators::CountTotal;
use timely::dataflow::ProbeHandle;

use crate::workload::{Message, WIDE_ROWS, arriving, edit, groups, median, messages};

/// What subscribers hold, in order.
type Held = Rc<RefCell<BTreeMap<Message, isize>>>;

fn apply(held: &Held, row: &Message, change: isize) {
    let held = &mut *held.borrow_mut();
    if *held.entry(row.clone()).and_modify(|count| *count += change).or_insert(change) == 0 {
        held.remove(row);
    }
}

pub fn measure(workload: String) -> f64 {
    timely::execute_directly(move |worker| {
        let (mut input, mut watched) =
            (InputSession::<u64, Message, isize>::new(), InputSession::<u64, i64, isize>::new());
        let (probe, held) = (ProbeHandle::new(), Held::default());
        worker.dataflow(|scope| {
            let (all, rooms, held) = (input.to_collection(scope), watched.to_collection(scope), held.clone());
            let rows = match workload.as_str() {
                "wide" => {
                    all.filter(|message| message.2 <= WIDE_ROWS).map(|(_, ts, id, body)| (0, ts, id, body))
                }
                "group" => all
                    .explode(|message| Some((message.0 % 10, (1, message.1 as isize))))
                    .count_total()
                    .map(|(group, (count, sum)): (i64, (isize, isize))| {
                        (group, count as i64, sum as i64, String::new())
                    }),
                _ => all
                    .map(|(room, ts, id, body)| (room, (ts, id, body)))
                    .semijoin(rooms)
                    .reduce(|_, sorted, latest| {
                        latest.extend(sorted.iter().rev().take(50).map(|(row, _)| ((*row).clone(), 1)))
                    })
                    .map(|(room, (ts, id, body))| (room, ts, id, body)),
            };
            rows.inspect(move |(row, _, change)| apply(&held, row, *change)).probe_with(&probe);
        });
        let mut settle = |input: &mut InputSession<u64, Message, isize>,
                          watched: &mut InputSession<u64, i64, isize>| {
            let next = *input.time() + 1;
            input.advance_to(next);
            watched.advance_to(next);
            input.flush();
            watched.flush();
            worker.step_while(|| probe.less_than(&next));
        };
        let (mut all, rooms) =
            (messages(), workload.strip_prefix("rooms").map_or(1, |count| count.parse().unwrap()));
        all.iter().for_each(|message| input.insert(message.clone()));
        (0..rooms).for_each(|room| watched.insert(room));
        settle(&mut input, &mut watched);

        let time = median(|step| {
            match workload.as_str() {
                "wide" => edit(&mut all, step)
                    .into_iter()
                    .zip([-1, 1])
                    .for_each(|(row, change)| input.update(row, change)),
                // One subscriber comes, and the last leaves.
                "subscribe" => [(step - 1, -1), (step, 1)]
                    .into_iter()
                    .for_each(|(step, change)| watched.update(step * 7919 % 1000, change)),
                _ => {
                    all.push(arriving(step, if workload == "group" { 1000 } else { rooms }));
                    input.insert(all[all.len() - 1].clone());
                }
            }
            settle(&mut input, &mut watched);
        });

        let held: Vec<Message> = held.borrow().keys().cloned().collect();
        match workload.as_str() {
            "group" => assert!(held.iter().map(|row| (row.0, row.1, row.2)).eq(groups(&all))),
            "wide" => {
                assert!(
                    held.len() as i64 == WIDE_ROWS
                        && held
                            .iter()
                            .all(|row| (row.1, &row.3)
                                == (all[row.2 as usize - 1].1, &all[row.2 as usize - 1].3))
                )
            }
            _ => {
                all.sort();
                let latest = all.chunk_by(|a, b| a.0 == b.0).flat_map(|room| &room[room.len() - 50..]);
                assert!(
                    held.len() as i64 == 50 * rooms
                        && latest
                            .filter(|row| held.binary_search_by_key(&row.0, |held| held.0).is_ok())
                            .eq(&held)
                );
            }
        }
        time
    })
}
