<?xml version="1.0"?>
<ruleset name="Holdfast">
    <file>clients/php</file>
    <file>internal/testing</file>
    <arg name="extensions" value="php"/>
    <rule ref="PSR12">
        <!-- The client is one file, so that it can be copied, and its test is one script. -->
        <exclude name="PSR1.Classes.ClassDeclaration.MultipleClasses"/>
        <exclude name="PSR1.Files.SideEffects"/>
    </rule>
    <rule ref="Generic.PHP.Syntax"/>
    <rule ref="Generic.Files.LineLength">
        <properties>
            <property name="lineLimit" value="140"/>
        </properties>
    </rule>
</ruleset>
