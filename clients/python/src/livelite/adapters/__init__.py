"""Each turns an ORM's query into SQL, its parameters, and what converts its rows."""
