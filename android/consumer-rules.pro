# The native code finds its methods by their names.
-keep class org.vkq.Native { *; }
