"""Images to superpixel hierarchies with region features."""
