"""From a row of a record to a folder that an application can use."""
