//! The tables, for Diesel.

diesel::table!(folders (id) { id -> Integer, parent -> Nullable<Integer>, name -> Text });
diesel::table!(notes (id) { id -> Integer, folder -> Integer, body -> Text });
diesel::table!(imports (id) { id -> Integer, done -> Integer, total -> Integer });
diesel::table! {
    history (id) { id -> Integer, label -> Text, note -> Integer, folder -> Nullable<Integer>, body -> Nullable<Text> }
}
diesel::joinable!(notes -> folders (folder));
diesel::allow_tables_to_appear_in_same_query!(folders, notes);
