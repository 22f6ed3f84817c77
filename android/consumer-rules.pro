# The native code finds these by their names.
-keep class org.vkq.Native { *; }
-keep class org.vkq.VkqException { *; }
