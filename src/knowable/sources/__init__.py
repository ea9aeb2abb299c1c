"""From files, frames and clinical layouts to tables, and from tables back to files."""
