"""One function a use case. `npuscope` re-exports them, and every front end calls them."""
